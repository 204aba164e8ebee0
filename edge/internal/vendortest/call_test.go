package vendortest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/testcdn"
)

func TestFullBatchesAreAcceptedAndRepeatsPurgeAgain(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		cdn, server := v.start(t)
		batch := items(cdn, cdn.Limits.Batch)
		for i, soft := range []bool{false, false, true} {
			must(t, cdn.Purge(t.Context(), batch, soft))
			purges := server.Purges()
			if len(purges) != i+1 || !slices.Equal(purges[i].Items, batch) || purges[i].Soft != (soft && !v.isCloudFront()) {
				t.Fatalf("after call %d: %+v", i, purges)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestOverLoopback(t *testing.T) {
	for _, v := range vendors {
		standIn := v.serve()
		server := httptest.NewServer(standIn)
		t.Cleanup(server.Close)
		cdn := v.open(t, settings{id: testcdn.ID + "\n", endpoint: server.URL + "/"})
		must(t, cdn.Purge(t.Context(), items(cdn, 1), false))
		if len(standIn.Purges()) != 1 {
			t.Errorf("%s: got %v", v.name, standIn.Purges())
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		cdn, server := v.start(t)
		one := items(cdn, 1)
		says(t, v.open(t, settings{token: "hunter2", transport: server}).Purge(t.Context(), one, false), "refused: 40")
		says(t, v.open(t, settings{id: "other", transport: server}).Purge(t.Context(), one, false), "refused: 404")
		oversized := cdn.Limits.Batch + 1
		if v.isCloudFront() {
			oversized = 3001
		}
		says(t, cdn.Purge(t.Context(), items(cdn, oversized), false), "refused: 4")

		server.Fail(503)
		err := cdn.Purge(t.Context(), one, false)
		if says(t, err, "503"); errors.Is(err, larder.ErrRateLimited) {
			t.Errorf("%v is taken for a rate limit", err)
		}
		server.Fail(429)
		if err := cdn.Purge(t.Context(), one, false); !errors.Is(err, larder.ErrRateLimited) {
			t.Errorf("%v is not taken for a rate limit", err)
		}
		// One each, so nothing was retried behind the purger's back.
		if got := server.Refusals(); got != (testcdn.Refusals{Invalid: 3, Failed: 2}) || len(server.Purges()) > 0 {
			t.Errorf("got %+v and %v", got, server.Purges())
		}
	})
}

// Without this, the tests that count no refusal would prove nothing.
func TestUnpacedCallsAreRefused(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		want := map[string]int{
			"cloudflare free": 25, "cloudflare pro": 25, "cloudflare business": 50, "cloudflare enterprise": 500,
			"cloudfront by tags": 150 / 50, "cloudfront by paths": 1, "fastly": 100_000 / 256, "vercel": 30,
		}[v.name]
		cdn, server := v.start(t)
		batch := items(cdn, cdn.Limits.Batch)
		for range want {
			must(t, cdn.Purge(t.Context(), batch, false))
		}
		if v.name == "vercel" {
			return // it documents no rate
		}
		if err := cdn.Purge(t.Context(), batch, false); !errors.Is(err, larder.ErrRateLimited) || server.Refusals().Limited != 1 {
			t.Errorf("got %v and %+v", err, server.Refusals())
		}
		time.Sleep(time.Hour)
		must(t, cdn.Purge(t.Context(), batch, false))
	})
}

func TestWaitIsReadFromARateLimit(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		for want, fields := range map[time.Duration][]string{
			0:                nil,
			7 * time.Second:  {"Retry-After: 7"},
			time.Minute:      {"Retry-After: " + time.Now().Add(time.Minute).UTC().Format(http.TimeFormat)},
			20 * time.Second: {"X-RateLimit-Remaining: 0", "X-RateLimit-Reset: 946684820"},
		} {
			cdn := v.open(t, settings{transport: answering(429, http.NoBody, fields...)})
			err := cdn.Purge(t.Context(), items(cdn, 1), false)
			if limited, ok := errors.AsType[*larder.RateLimitError](err); !ok || limited.RetryAfter != want {
				t.Errorf("%q: got %v", fields, err)
			}
		}
	})
}

func TestFailureUnderA200IsOne(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		for contentType, body := range map[string]string{
			"application/json": `{"success":false,"error":{"code":"no"},"errors":[{"code":1134}]}`,
			"text/html":        "<html><body>Sign in</body></html>",
		} {
			cdn := v.open(t, settings{transport: answering(200, strings.NewReader(body), "Content-Type: "+contentType)})
			err := cdn.Purge(t.Context(), items(cdn, 1), false)
			throttled := strings.HasPrefix(v.name, "cloudflare") && contentType == "application/json"
			if says(t, err, "purge"); errors.Is(err, larder.ErrRateLimited) != throttled {
				t.Errorf("%s: got %v", contentType, err)
			}
		}
	})
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return copy(p, strings.Repeat("x\n", len(p))), nil
}

func TestAnswerIsBoundedAndQuotedWithoutSecrets(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		rest := new(endless)
		cdn := v.open(t, settings{transport: answering(500, io.MultiReader(strings.NewReader("you sent "+testcdn.Token), rest))})
		if says(t, cdn.Purge(t.Context(), items(cdn, 1), false), "500"); rest.read > 2<<20 {
			t.Errorf("%d bytes were read", rest.read)
		}
	})
}

func TestSilenceEndsInAnError(t *testing.T) {
	each(t, func(t *testing.T, v vendor) {
		cdn := v.open(t, settings{transport: transport(func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		})})
		says(t, cdn.Purge(t.Context(), items(cdn, 1), false), "no answer in 10s")
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if err := cdn.Purge(ctx, items(cdn, 1), false); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRedirectIsNotFollowed(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer server.Close()
	for _, v := range vendors {
		cdn := v.open(t, settings{endpoint: server.URL})
		if says(t, cdn.Purge(t.Context(), items(cdn, 1), false), "307"); calls.Swap(0) != 1 {
			t.Errorf("%s followed it", v.name)
		}
	}
}
