package main

import (
	"encoding/xml"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// A rig runs the command again and again. Only its files last from one run to the next.
type rig struct {
	options
	t      *testing.T
	github *standIn
	// intercept, if it is set, may answer in the stand-in's place.
	intercept func(http.ResponseWriter, *http.Request) bool
	calls     atomic.Int64
	upstream  http.RoundTripper
}

// simulate runs a test in simulated time, which starts on 1 January 2000.
func simulate(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := &rig{t: t, github: newStandIn(false),
			login: "sample", api: standInAPI, version: scanVersion, limits: limits{Repositories: 3, Files: 2000},
			cacheFile: filepath.Join(dir, ".cache", "cards.db"), out: filepath.Join(dir, "site"),
		}
		r.upstream = httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
			if r.calls.Add(1); q.Header.Get("Authorization") != "" {
				t.Error("a token was sent")
			}
			if r.intercept == nil || !r.intercept(w, q) {
				r.github.ServeHTTP(w, q)
			}
		})).Client().Transport
		test(r)
	})
}

// render runs the command, requires that many calls to GitHub unless it is negative, and returns the text of the card.
func (r *rig) render(calls int64) document {
	r.t.Helper()
	before := r.calls.Load()
	if _, err := run(r.t.Context(), r.options, r.upstream); err != nil {
		r.t.Fatal(err)
	}
	if got := r.calls.Load() - before; calls >= 0 && got != calls {
		r.t.Fatalf("GitHub had %d calls, want %d", got, calls)
	}
	return r.read("card.svg")
}

type document struct {
	t *testing.T
	// markup has the elements and attributes.
	text, markup string
}

// read fails if a file is not well-formed XML, which the report is too.
func (r *rig) read(name string) document {
	r.t.Helper()
	file, err := os.Open(filepath.Join(r.out, name))
	if err != nil {
		r.t.Fatal(err)
	}
	defer file.Close()
	d, decoder := document{t: r.t}, xml.NewDecoder(file)
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return d
		} else if err != nil {
			r.t.Fatalf("%s: %v", name, err)
		}
		switch token := token.(type) {
		case xml.CharData:
			d.text += string(token)
		case xml.StartElement:
			d.markup += "<" + token.Name.Local
			for _, attribute := range token.Attr {
				d.markup += " " + attribute.Name.Local + "=" + attribute.Value
			}
		}
	}
}

func (d document) shows(texts ...string) document {
	d.t.Helper()
	for _, text := range texts {
		if !strings.Contains(d.text, text) {
			d.t.Fatalf("%q is not in %s", text, d.text)
		}
	}
	return d
}

func (d document) lacks(texts ...string) document {
	d.t.Helper()
	for _, text := range texts {
		if strings.Contains(d.text, text) {
			d.t.Fatalf("%q is in %s", text, d.text)
		}
	}
	return d
}

func (d document) isFresh() document {
	d.t.Helper()
	return d.lacks("STALE", "PARTIAL", "UNAVAILABLE")
}
