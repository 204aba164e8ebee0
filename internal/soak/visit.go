//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"
)

// A visit is one request by one client.
type visit struct {
	*run
	turn    int
	random  *rand.Rand
	kind    *kind
	gateway *gateway
	client  *http.Client

	item   int
	user   string
	header http.Header
	// held is the version that If-None-Match names.
	held int64
	// The client waits for stall before it reads the body, and for pause after each piece.
	stall, pause time.Duration
}

type answer struct {
	*http.Response
	// body is decoded.
	body []byte
	// broken is set if the client could tell that the body was not whole.
	broken bool
}

// site is the Host of every request. It is in the key, so without it the gateways would share no entry.
const site = "shop.example"

// request returns a GET or, with a body, a POST.
func (v *visit) request(target, body string) *http.Request {
	request, _ := http.NewRequest(http.MethodGet, v.gateway.url+target, strings.NewReader(body)) // the URL is well-formed
	if request.Host, request.Header = site, v.header; body != "" {
		request.Method = http.MethodPost
	}
	return request
}

// ask returns nil if there is nothing to judge.
func (v *visit) ask(target, body string) *answer {
	if v.stall+v.pause > 0 {
		v.header.Del("Accept-Encoding") // or the whole body would fit in the buffers
	}
	response, err := v.client.Do(v.request(target, body))
	var raw bytes.Buffer
	if err == nil {
		defer response.Body.Close()
		for time.Sleep(v.stall); err == nil; time.Sleep(v.pause) {
			_, err = io.CopyN(&raw, response.Body, 32<<10)
		}
	}
	if isTimeout(err) {
		v.failf("%s did not answer %s within %v", v.gateway.name, target, patience)
	}
	if response == nil {
		v.count(errorAnswer)
		return nil
	}
	got := &answer{response, raw.Bytes(), !errors.Is(err, io.EOF)}
	if response.Header.Get("Content-Encoding") == "gzip" {
		v.count("answer gzip")
		decoder, err := gzip.NewReader(&raw)
		if got.body = nil; err == nil {
			got.body, err = io.ReadAll(decoder)
		}
		if err != nil && !got.broken {
			v.failf("%s answered %s with %w: %w", v.gateway.name, target, errDamaged, err)
		}
	}
	return got
}

func isTimeout(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

func (a *answer) isError() bool {
	return a.StatusCode >= 500 || a.StatusCode == http.StatusTooManyRequests
}

// judge takes an expectation for each part of the body.
func (v *visit) judge(got *answer, want ...expectation) {
	if got == nil {
		return
	}
	if strings.Contains(got.Header.Get("Cache-Status"), "detail=unconfirmed") && got.Header.Get("X-Cache") == "STALE" {
		v.count("answer unconfirmed")
		for i := range want {
			want[i].floor = 0
		}
	}
	switch err := v.fault(got, want); {
	case err != nil:
		v.failf("%s answered %s (%s, %s) with %w; Cache-Status: %s", v.gateway.name, want[0].target, v.kind.name, got.Proto, err, got.Header.Get("Cache-Status"))
	case got.broken && v.stall > 0:
		v.count("request "+v.kind.name, "stalled client cut off")
	case got.broken || got.isError():
		v.count(errorAnswer)
	default:
		v.count(rightAnswer, "request "+v.kind.name, "answer "+got.Header.Get("X-Cache"), "answer "+got.Proto, fmt.Sprint("answer ", got.StatusCode))
	}
}

func (v *visit) fault(got *answer, want []expectation) error {
	switch {
	case got.isError():
		if p, _, ok := stampOf(got.body); ok && p.user != "" && p.user != v.user {
			return fmt.Errorf("%w: the error of %q", errOtherUser, p.user)
		}
		return nil
	case got.StatusCode == http.StatusNotModified && v.header.Get("If-None-Match") != "":
		if v.held < want[0].floor {
			return fmt.Errorf("%w: 304 for version %d, not %d", errTooOld, v.held, want[0].floor)
		}
		return nil
	case got.StatusCode == http.StatusOK:
		want[0].length = 0 // a range may be ignored
	case got.StatusCode != http.StatusPartialContent || want[0].length == 0:
		return fmt.Errorf("the status %s: %.80q", got.Status, got.body)
	}
	parts := bytes.SplitN(got.body, []byte(partSeparator), len(want))
	if len(parts) < len(want) && !got.broken {
		return fmt.Errorf("%w: %d parts for %d", errDamaged, len(parts), len(want))
	}
	for i, part := range parts {
		if err := want[i].judge(part, got.broken); err != nil {
			return err
		}
	}
	return nil
}
