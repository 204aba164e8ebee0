// Package testcdn stands in for the purge APIs of hosted CDNs. Each server enforces its vendor's
// documented authentication, sizes and rates. None caches anything, or has been compared with the live service.
package testcdn

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"
)

// What the servers accept.
const (
	// Endpoint is for a client whose transport is the Server. Nothing listens there.
	Endpoint = "http://127.0.0.1:1"
	// ID is the zone, service, project or distribution.
	ID = "E2TESTCDN"
	// Token is also CloudFront's secret access key.
	Token = "testcdn-secret-token"
)

// A Purge is a call that was accepted. CloudFront's tags are without their "#".
type Purge struct {
	Items []string
	Soft  bool
	At    time.Time
}

// Refusals counts the calls that were not.
type Refusals struct {
	// Limited is for a rate, Invalid for anything else in the call, and Failed for [Server.Fail].
	Limited, Invalid, Failed int
}

// A Server is an http.Handler, and an http.RoundTripper that needs no network.
type Server struct {
	vendor vendor

	mu       sync.Mutex
	purges   []Purge
	refusals Refusals
	failing  int
}

// A vendor is only called under its Server's lock.
type vendor interface {
	// serve answers an accepted call itself. Its Purge has no items if it purged nothing.
	serve(http.ResponseWriter, *http.Request) (Purge, *refusal)
	refuse(http.ResponseWriter, *refusal)
	// throttled returns its refusal for a rate limit.
	throttled() *refusal
}

type refusal struct {
	status        int
	code, message string
}

// Fail has every call answered with a status, until it is given 0. For 429 that is the vendor's own refusal for a rate limit.
func (s *Server) Fail(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failing = status
}

// Purges returns the accepted calls, in order.
func (s *Server) Purges() []Purge {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.purges)
}

// Refusals returns the counts so far.
func (s *Server) Refusals() Refusals {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusals
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failing != 0 {
		s.refusals.Failed++
		refused := &refusal{s.failing, "ServiceUnavailable", http.StatusText(s.failing)}
		if s.failing == http.StatusTooManyRequests {
			refused = s.vendor.throttled()
		}
		s.vendor.refuse(w, refused)
		return
	}
	purge, refused := s.vendor.serve(w, r)
	switch {
	case refused == nil:
		if purge.At = time.Now(); len(purge.Items) > 0 {
			s.purges = append(s.purges, purge)
		}
		return
	case *refused == *s.vendor.throttled():
		s.refusals.Limited++
	default:
		s.refusals.Invalid++
	}
	s.vendor.refuse(w, refused)
}

// RoundTrip serves a request on the caller's goroutine, whatever its host.
func (s *Server) RoundTrip(r *http.Request) (*http.Response, error) {
	received := r.Clone(r.Context())
	received.Host, received.Body = cmp.Or(r.Host, r.URL.Host), cmp.Or[io.ReadCloser](r.Body, http.NoBody)
	defer received.Body.Close()
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, received)
	return recorder.Result(), nil
}

// A bucket holds size tokens, starts full, and gains n in each per.
type bucket struct {
	size, n int
	per     time.Duration
	full    time.Time // when it will be so again
}

func (b *bucket) take(tokens int) bool {
	now, each := time.Now(), b.per/time.Duration(b.n)
	full := now.Add(max(b.full.Sub(now), 0) + time.Duration(tokens)*each)
	if full.Sub(now) > time.Duration(b.size)*each {
		return false
	}
	b.full = full
	return true
}

func readJSON(r *http.Request, body any) bool {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	return r.Header.Get("Content-Type") == "application/json" && decoder.Decode(body) == nil
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

// validTags reports whether there are from one to most tags, each of visible ASCII without a comma, and none too long.
func validTags(tags []string, most, longest int) bool {
	return len(tags) > 0 && len(tags) <= most && !slices.ContainsFunc(tags, func(tag string) bool {
		return tag == "" || len(tag) > longest || strings.ContainsFunc(tag, func(r rune) bool { return r <= ' ' || r > '~' || r == ',' })
	})
}
