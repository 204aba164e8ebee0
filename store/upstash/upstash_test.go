package upstash_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
	"github.com/larder-cache/larder/internal/upstashfront"
	"github.com/larder-cache/larder/store"
	"github.com/larder-cache/larder/store/storetest"
	"github.com/larder-cache/larder/store/upstash"
)

func start(t *testing.T) (*testserver.Redis, upstash.Config) {
	server := testserver.StartRedis(t)
	url, token := upstashfront.Start(t, server.Addr)
	return server, upstash.Config{URL: url, Token: token}
}

func open(t *testing.T, config upstash.Config) *upstash.Store {
	t.Helper()
	s, err := upstash.New(config)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// leasing claims to hold leases, so that storetest checks those and Listen too.
type leasing struct{ *upstash.Store }

func (leasing) Traits() store.Traits { return store.Traits{Timeout: time.Second} }

func TestContract(t *testing.T) {
	t.Parallel()
	server, config := start(t)
	storetest.Run(t, func(t *testing.T) leasing { return leasing{open(t, config)} })

	if got, want := open(t, config).Traits(), (store.Traits{Timeout: time.Second, Leaseless: true}); got != want {
		t.Errorf("Traits = %+v, want %+v", got, want)
	}
	if calls := server.Info("cmdstat_info"); calls != "" {
		t.Errorf("scripts called INFO, which does not identify an Upstash server: %s", calls)
	}
}

func TestTrimming(t *testing.T) {
	_, config := start(t)
	t.Setenv("UPSTASH_REDIS_REST_URL", config.URL+"/")
	t.Setenv("UPSTASH_REDIS_REST_TOKEN", config.Token)
	storetest.RunTrimming(t, func(t *testing.T) *upstash.Store {
		s, err := upstash.Open(t.Context(), "upstash://?max_marks=20")
		must(t, err)
		t.Cleanup(func() { s.Close() })
		return s
	}, 20)
}

func TestSpaceAroundTheConfig(t *testing.T) {
	t.Parallel()
	_, config := start(t)
	s := open(t, upstash.Config{URL: " " + config.URL + "/\n", Token: " " + config.Token + "\r\n"})
	must(t, s.Set(t.Context(), "key", []byte("value"), time.Hour))
}

func TestOpen(t *testing.T) {
	_, config := start(t)
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	silent := testserver.StartProxy(t, strings.TrimPrefix(config.URL, "http://"))
	silent.Blackhole(testserver.Both)

	for _, c := range []struct{ name, url, rest, token, want string }{
		{"good", "upstash://", config.URL, config.Token, ""},
		{"down", "upstash://", "http://127.0.0.1:" + testserver.Port(t), "hunter2", ""},
		{"silent", "upstash://", "http://" + silent.Addr, "hunter2", ""},
		{"wrong token", "upstash://", config.URL, "hunter2", "rejected"},
		{"line break in the token", "upstash://", config.URL, "hunter2\nmore", "line break"},
		{"space around everything", " upstash://\n", " " + config.URL + "\r\n", "\t" + config.Token + "\n", ""},
		{"blank token", "upstash://", config.URL, " \n", "must be set"},
		{"no token", "upstash://", config.URL, "", "must be set"},
		{"bad certificate", "upstash://", untrusted.URL, "hunter2", "certificate"},
		{"token in the URL", "upstash://:hunter2@127.0.0.1", config.URL, config.Token, "must be upstash://"},
		{"token in the REST URL", "upstash://", config.URL + "?_token=hunter2", config.Token, "REST URL"},
		{"TCP URL", "upstash://", "rediss://:hunter2@127.0.0.1", config.Token, "REST URL"},
		{"unknown parameter", "upstash://?token=hunter2", config.URL, config.Token, "must be upstash://"},
		{"no marks", "upstash://?max_marks=0", config.URL, config.Token, "positive"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("UPSTASH_REDIS_REST_URL", c.rest)
			t.Setenv("UPSTASH_REDIS_REST_TOKEN", c.token)
			s, err := upstash.Open(t.Context(), c.url)
			if c.want == "" {
				must(t, err)
				s.Close()
			} else if text := fmt.Sprint(err); !strings.Contains(text, c.want) || strings.Contains(text, "hunter2") {
				t.Errorf("Open = %v, want an error with %q and without the token", err, c.want)
			}
		})
	}
}

func TestRequestLimit(t *testing.T) {
	t.Parallel()
	_, config := start(t)
	s, ctx := open(t, config), t.Context()
	must(t, s.Set(ctx, "huge", []byte("old"), time.Minute))
	_, err := s.Lock(ctx, []store.Lock{{Key: "huge", Owner: "a"}})
	must(t, err)

	large := bytes.Repeat([]byte{0xff}, 4<<20)
	err = s.Write(ctx, []store.Write{
		{Key: "huge", Owner: "a", Value: make([]byte, 8<<20), TTL: time.Minute},
		{Key: "one", Value: large, TTL: time.Minute},
		{Key: "two", Value: large, TTL: time.Minute},
	})
	if !strings.Contains(fmt.Sprint(err), "does not fit") {
		t.Errorf("Write = %v, want it to say that a value does not fit", err)
	}
	got, err := s.Lock(ctx, []store.Lock{{Key: "huge", Owner: "b"}, {Key: "one", Owner: "b"}, {Key: "two", Owner: "b"}})
	must(t, err)
	if got[0].Holder != "b" || got[0].Value != nil {
		t.Errorf("the refused key has holder %q and value %q, want it free and empty", got[0].Holder, got[0].Value)
	}
	if !bytes.Equal(got[1].Value, large) || !bytes.Equal(got[2].Value, large) {
		t.Error("values that fit only in separate requests were not stored")
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestReadsCarryTheTokenOfTheLastWrite(t *testing.T) {
	t.Parallel()
	_, config := start(t)
	var sent, received []string
	config.Client = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		response, err := http.DefaultTransport.RoundTrip(r)
		if err == nil {
			sent = append(sent, r.Header.Get("Upstash-Sync-Token"))
			received = append(received, response.Header.Get("Upstash-Sync-Token"))
		}
		return response, err
	})}
	s := open(t, config)
	must(t, s.Set(t.Context(), "key", []byte("value"), time.Minute))
	for range 2 {
		_, err := s.GetMany(t.Context(), []string{"key", "other"})
		must(t, err)
	}
	if want := []string{"", received[0], received[0]}; received[0] == "" || !slices.Equal(sent, want) {
		t.Errorf("sent tokens %q, want %q", sent, want)
	}
}

func TestOddAnswersAreErrors(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status int
		body   string
	}{
		{200, `<html>`}, {200, `{}`}, {200, `{"result":[]}`}, {200, `{"result":[1,2]}`}, {200, `{"result":"1 2 x 4 5"}`},
		{400, `{"error":"ERR hunter2 is over its quota"}`}, {429, ``}, {502, `Bad Gateway`},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			io.WriteString(w, c.body)
		}))
		s := open(t, upstash.Config{URL: server.URL, Token: "hunter2"})
		_, readErr := s.GetMany(t.Context(), []string{"a", "b"})
		_, syncErr := s.Sync(t.Context(), "name", store.Request{})
		if readErr == nil || syncErr == nil || strings.Contains(readErr.Error(), "hunter2") {
			t.Errorf("%d %s: GetMany = %v, Sync = %v; want errors without the token", c.status, c.body, readErr, syncErr)
		}
		server.Close()
	}
}

func TestCloseEndsListen(t *testing.T) {
	t.Parallel()
	_, config := start(t)
	s := open(t, config)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := s.Listen(ctx, "name", func(store.Update) { s.Close() }); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Listen = %v, want it ended by Close", err)
	}
	if err := s.Delete(ctx, "key"); err == nil {
		t.Error("Delete worked after Close")
	}
}

func TestLinksNoRedisClient(t *testing.T) {
	t.Parallel()
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	must(t, err)
	if bytes.Contains(packages, []byte("rueidis")) {
		t.Error("the package depends on rueidis")
	}
}
