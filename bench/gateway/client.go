//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// newClient uses no proxy, adds no Accept-Encoding and follows no redirect.
func newClient(http2 bool) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	return &http.Client{
		Transport:     &http.Transport{Protocols: &protocols, DisableCompression: true, MaxIdleConnsPerHost: connections},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       time.Minute,
	}
}

// An answer is a response that has been found correct.
type answer struct {
	header    http.Header
	bodyBytes int64 // as sent, before any decompression
}

func (r request) toHTTP(ctx context.Context, addr string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, r.method(), "http://"+addr+r.target(), bytes.NewReader(r.posted))
	if err != nil {
		return nil, err
	}
	for _, h := range r.headers {
		req.Header.Set(h.name, h.value)
	}
	return req, nil
}

// fetch makes a request and compares the answer, byte for byte, with the origin's.
func fetch(ctx context.Context, client *http.Client, addr string, r request) (answer, error) {
	req, err := r.toHTTP(ctx, addr)
	if err != nil {
		return answer{}, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return answer{}, err
	}
	n, err := checkResponse(resp, r)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return answer{}, fmt.Errorf("%s %s: %w", r.method(), r.target(), err)
	}
	return answer{resp.Header, n}, nil
}

// awaitHit repeats a request until Larder's header says that it was a hit.
func awaitHit(r request, ask func() (http.Header, error)) error {
	// The entry may be committed a moment after its first client has the last byte.
	const attempts = 10
	for range attempts {
		if h, err := ask(); err != nil || h.Get("X-Cache") == "HIT" {
			return err
		}
	}
	return fmt.Errorf("%s was not a hit in %d requests", r.target(), attempts)
}

func checkResponse(resp *http.Response, r request) (bodyBytes int64, err error) {
	if resp.StatusCode != r.wantStatus {
		return 0, fmt.Errorf("status %d, want %d", resp.StatusCode, r.wantStatus)
	}
	if resp.StatusCode == http.StatusNotModified {
		return 0, nil
	}
	want := r.wantBody()
	switch encoding := resp.Header.Get("Content-Encoding"); {
	case encoding == "gzip" && r.resource.kind.isText():
		compressed, err := io.ReadAll(resp.Body)
		if err != nil {
			return 0, err
		}
		plain, err := gzip.NewReader(bytes.NewReader(compressed))
		if err != nil {
			return 0, err
		}
		return int64(len(compressed)), compareBody(plain, want)
	case encoding == "" && !r.wantGzip:
		return int64(len(want)), compareBody(resp.Body, want)
	default:
		return 0, fmt.Errorf("unexpected Content-Encoding %q", encoding)
	}
}

// compareBody reads piece by piece, because the memory scenario has many large
// bodies in flight.
func compareBody(body io.Reader, want []byte) error {
	buf := make([]byte, min(len(want)+1, 64*kib))
	for offset := 0; ; {
		n, err := body.Read(buf)
		if !bytes.HasPrefix(want[offset:], buf[:n]) {
			return fmt.Errorf("the body differs from the origin's between bytes %d and %d", offset, offset+n)
		}
		offset += n
		switch {
		case errors.Is(err, io.EOF) && offset == len(want):
			return nil
		case err != nil:
			return fmt.Errorf("the body ends after %d of %d bytes: %w", offset, len(want), err)
		}
	}
}
