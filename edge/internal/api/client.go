// Package api makes the HTTP calls of every CDN's package, and checks the settings that they have in common.
package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/quota"
)

const (
	// Timeout bounds a call, to the end of its answer.
	Timeout = 10 * time.Second
	// maxAnswer is several times the longest that is expected, which repeats a whole batch.
	maxAnswer = 1 << 20
	// maxQuoted is how much of an answer an error repeats.
	maxQuoted = 300
)

// A Client calls one CDN.
type Client struct {
	// Transport is nil for http.DefaultTransport.
	Transport http.RoundTripper
	// Secret is removed from errors, since a server may repeat what it was sent.
	Secret string
}

// An Answer is a response whose body has been read.
type Answer struct {
	Header http.Header
	Body   []byte

	status, secret string
}

// Do sends a request once, and returns its response with the body in memory.
// It follows no redirect, which could take a token elsewhere or turn a purge into a GET.
func (c Client) Do(r *http.Request) (*http.Response, error) {
	response, _, err := c.exchange(r)
	return response, err
}

func (c Client) exchange(r *http.Request) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeoutCause(r.Context(), Timeout, fmt.Errorf("no answer in %v: %w", Timeout, context.DeadlineExceeded))
	defer cancel()
	response, err := cmp.Or(c.Transport, http.DefaultTransport).RoundTrip(r.WithContext(ctx))
	if err != nil {
		return nil, nil, cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return nil, nil, fmt.Errorf("reading the answer: %w", cmp.Or(context.Cause(ctx), err))
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, body, nil
}

// Call sends body as JSON, unless it is nil. Any status but 2xx is an error.
func (c Client) Call(ctx context.Context, method, url string, header http.Header, body any) (Answer, error) {
	var content []byte
	if body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return Answer{}, err
		}
		header.Set("Content-Type", "application/json")
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(content))
	if err != nil {
		return Answer{}, err
	}
	request.Header = header
	header.Set("User-Agent", "larder")
	response, content, err := c.exchange(request)
	if err != nil {
		return Answer{}, err
	}
	answer := Answer{Header: response.Header, Body: content, status: response.Status, secret: c.Secret}
	switch response.StatusCode / 100 {
	case 2:
		return answer, nil
	case 3:
		return answer, answer.Refusal("a redirect is not followed")
	}
	err = answer.Refusal("the purge was refused")
	// A 503's Retry-After is not taken for a rate limit: Varnish puts one on every error.
	if response.StatusCode == http.StatusTooManyRequests {
		err = Limited(response.Header, err)
	}
	return answer, err
}

// IsPage reports whether the body is HTML, which a proxy may send but no API does.
func (a Answer) IsPage() bool { return strings.Contains(a.Header.Get("Content-Type"), "html") }

// Refusal returns an error that gives a reason, the status, and the start of a body that is not a page.
func (a Answer) Refusal(reason string) error {
	text := a.status
	if len(a.Body) > 0 && !a.IsPage() {
		text += ": " + string(a.Body)
	}
	return fmt.Errorf("%s: %s", reason, Quote(text, a.secret))
}

// Quote makes a server's text fit for a log: short, on one line and without the secrets.
func Quote(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[secret]")
		}
	}
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "..."
	}
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// Limited returns the error for a response that is a refusal for the sake of a rate limit.
// It waits for Retry-After, or else until a spent quota is back.
func Limited(header http.Header, cause error) error {
	report := quota.Read(&http.Response{StatusCode: http.StatusTooManyRequests, Header: header}, time.Now())
	wait := report.RetryAfter
	for _, q := range report.Quotas {
		if report.RetryAfter == 0 && q.Remaining < 1 {
			wait = max(wait, q.Reset)
		}
	}
	return &larder.RateLimitError{RetryAfter: wait, Err: cause}
}
