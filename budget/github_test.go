package budget_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/testorigin"
)

// A pipeListener is a network inside a synctest bubble, where a real one would stop the clock.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

// A gitHubUser has a go-github client with the token of its name.
type gitHubUser struct {
	t      *testing.T
	name   string
	client *github.Client
}

// gitHubUsers returns two users of one Transport, with no configured budget, in front of origin.
func gitHubUsers(t *testing.T, origin *testorigin.GitHub) (ann, bob gitHubUser) {
	listener := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: origin}
	go server.Serve(listener)
	base := &http.Transport{DialContext: listener.dial}
	t.Cleanup(func() {
		base.CloseIdleConnections()
		server.Close()
	})

	cache, err := larder.New(larder.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cache.Close() })
	transport, err := httpcache.NewTransport(cache, httpcache.TransportConfig{Base: base})
	if err != nil {
		t.Fatal(err)
	}

	user := func(name string) gitHubUser {
		client, err := github.NewClient(github.WithHTTPClient(transport.Client()), github.WithAuthToken(name), github.WithURLs(new("http://github.test/"), nil))
		if err != nil {
			t.Fatal(err)
		}
		return gitHubUser{t, name, client}
	}
	return user("ann"), user("bob")
}

// reads fails unless the user gets its own copy of that version of a repository, with that X-Cache if one is given.
func (u gitHubUser) reads(repo string, version int, xCache string) http.Header {
	u.t.Helper()
	var got struct{ Login, Name, Description string }
	req, err := u.client.NewRequest(u.t.Context(), "GET", "repos/acme/"+repo, nil)
	if err != nil {
		u.t.Error(err)
		return nil
	}
	res, err := u.client.Do(req, &got)
	if err != nil {
		u.t.Errorf("%s reads %s: %v", u.name, repo, err)
		return nil
	}
	if got.Login != u.name || got.Name != "/repos/acme/"+repo || got.Description != fmt.Sprint("version ", version) {
		u.t.Errorf("%s reads %s: got %+v, want version %d", u.name, repo, got, version)
	}
	if got := res.Header.Get("X-Cache"); xCache != "" && got != xCache {
		u.t.Errorf("%s reads %s: X-Cache is %s (%s), want %s", u.name, repo, got, res.Header.Get("Cache-Status"), xCache)
	}
	return res.Header
}

func (u gitHubUser) readsStale(repo string, version int) {
	u.t.Helper()
	if status := u.reads(repo, version, "STALE").Get("Cache-Status"); !strings.Contains(status, "detail=rate-limited") {
		u.t.Errorf("%s reads %s: Cache-Status is %q", u.name, repo, status)
	}
}

func (u gitHubUser) search() error {
	_, _, err := u.client.Search.Repositories(u.t.Context(), "larder", nil)
	return err
}

func wantGitHubCounts(t *testing.T, origin *testorigin.GitHub, served, notModified, refused int) {
	t.Helper()
	synctest.Wait()
	if got := origin.Counts(); got.Served != served || got.NotModified != notModified || got.Refused != refused {
		t.Errorf("GitHub counts %+v, want %d served, %d not modified and %d refused", got, served, notModified, refused)
	}
}

func TestGitHubTokensNeverShareData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := &testorigin.GitHub{Latency: 100 * time.Millisecond}
		ann, bob := gitHubUsers(t, origin)
		// At once, so that one user's read could join the other's: as misses, hits, and revalidations.
		for _, pause := range []time.Duration{0, time.Second, 2 * time.Minute} {
			time.Sleep(pause)
			var readers sync.WaitGroup
			for range 5 {
				for _, u := range []gitHubUser{ann, bob} {
					readers.Go(func() {
						if me, _, err := u.client.Users.Get(t.Context(), ""); err != nil || me.GetLogin() != u.name {
							t.Errorf("%s is told that it is %q: %v", u.name, me.GetLogin(), err)
						}
					})
				}
			}
			readers.Wait()
		}
		wantGitHubCounts(t, origin, 2, 2, 0)
	})
}

func TestGitHubRevalidationSparesTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := &testorigin.GitHub{Limit: 3}
		ann, _ := gitHubUsers(t, origin)
		ann.reads("a", 1, "MISS")
		for range 10 {
			time.Sleep(61 * time.Second)
			ann.reads("a", 1, "")
			ann.reads("a", 1, "HIT")
		}
		wantGitHubCounts(t, origin, 1, 10, 0)
		if used := origin.Used("ann", "core"); used != 1 {
			t.Errorf("%d calls were counted, want 1", used)
		}

		origin.Change("/repos/acme/a")
		time.Sleep(61 * time.Second)
		ann.reads("a", 2, "")
	})
}

func TestGitHubExhaustionGivesStaleDataUntilTheReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		origin := &testorigin.GitHub{Limit: 3}
		ann, bob := gitHubUsers(t, origin)
		reset := time.Now().Add(time.Hour)
		for _, repo := range []string{"a", "b", "c"} {
			ann.reads(repo, 1, "MISS")
		}
		ann.reads("a", 1, "HIT")
		origin.Change("/repos/acme/a")

		time.Sleep(2 * time.Minute)
		ann.readsStale("a", 1)
		_, _, err := ann.client.Repositories.Get(t.Context(), "acme", "uncached")
		if limited, ok := errors.AsType[*larder.RateLimitError](err); !ok {
			t.Errorf("with nothing to serve: got %v, want a *larder.RateLimitError", err)
		} else if late := limited.RetryAfter - time.Until(reset); late < 0 || late > 2*time.Second {
			t.Errorf("RetryAfter is %v, and the reset is in %v", limited.RetryAfter, time.Until(reset))
		}
		wantGitHubCounts(t, origin, 3, 0, 0)

		bob.reads("a", 2, "MISS")
		if err := ann.search(); err != nil {
			t.Errorf("search has a quota of its own: %v", err)
		}

		time.Sleep(time.Until(reset) - 5*time.Second)
		ann.readsStale("a", 1)
		wantGitHubCounts(t, origin, 5, 0, 0)

		time.Sleep(time.Until(reset) + time.Second)
		ann.reads("a", 2, "")
		ann.reads("uncached", 1, "MISS")
		wantGitHubCounts(t, origin, 7, 0, 0)
	})
}

// No header reports a secondary limit, so it takes one refusal to find it.
func TestGitHubSecondaryLimitIsHitOnlyOnce(t *testing.T) {
	for _, retryAfter := range []bool{false, true} {
		t.Run(fmt.Sprint("Retry-After ", retryAfter), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				origin := &testorigin.GitHub{PointsPerMinute: 2, MaxAge: time.Second, RetryAfter: retryAfter}
				ann, bob := gitHubUsers(t, origin)
				ann.reads("a", 1, "MISS")
				ann.reads("b", 1, "MISS")
				origin.Change("/repos/acme/a")

				time.Sleep(2 * time.Second)
				ann.readsStale("a", 1)
				ann.readsStale("b", 1)
				if err := ann.search(); !errors.Is(err, larder.ErrRateLimited) {
					t.Errorf("the limit covers search too: got %v", err)
				}
				bob.reads("b", 1, "MISS")
				wantGitHubCounts(t, origin, 3, 0, 1)

				time.Sleep(61 * time.Second)
				ann.reads("a", 2, "")
				wantGitHubCounts(t, origin, 4, 0, 1)
			})
		})
	}
}
