package webhook_test

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/webhook"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// secret is also base64, so every kind takes it.
const secret = "hunter2hunter2AA"

type events = map[string]webhook.Rule

var quiet = slog.New(slog.DiscardHandler)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.300q; want %.300q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%.1000q lacks %q", text, part)
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// A rig is a handler and its cache.
type rig struct {
	t       *testing.T
	cache   *larder.Cache
	handler http.Handler
	log     logBuffer
	// tagged has its key as its tag.
	tagged *larder.Query[string, string]
}

func start(t *testing.T, config webhook.Config, settings larder.Config) *rig {
	t.Helper()
	g := &rig{t: t}
	settings.Logger = slog.New(slog.NewTextHandler(&g.log, nil))
	var err error
	g.cache, err = larder.New(settings)
	must(t, err)
	t.Cleanup(func() {
		_ = g.cache.Close()
		if strings.Contains(g.log.String(), "hunter2") {
			t.Errorf("the log has a secret:\n%s", &g.log)
		}
	})
	if config.Secrets == nil {
		config.Secrets = []string{secret}
	}
	g.handler, err = webhook.New(g.cache, config)
	must(t, err)
	g.tagged = larder.Define(g.cache, "tagged", larder.Long, func(ctx context.Context, tag string) (string, error) {
		larder.Tag(ctx, tag)
		return tag, nil
	})
	return g
}

func startGitHub(t *testing.T, rules events) *rig {
	t.Helper()
	return start(t, webhook.Config{Kind: webhook.GitHub, Events: rules}, larder.Config{})
}

func (g *rig) send(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	g.handler.ServeHTTP(w, r)
	return w
}

// expect sends a request, checks the status and returns the body.
func (g *rig) expect(status int, r *http.Request) string {
	g.t.Helper()
	w := g.send(r)
	if w.Code != status {
		g.t.Errorf("got %d %s; want %d", w.Code, w.Body, status)
	}
	return w.Body.String()
}

// effect stores a value for each tag and sends a request. It returns the tags whose
// values are then gone, and those that are stale with a "~" before them.
func (g *rig) effect(status int, r *http.Request, tags ...string) string {
	g.t.Helper()
	for _, tag := range tags {
		must(g.t, g.tagged.Set(g.t.Context(), tag, tag, tag))
	}
	g.expect(status, r)
	var changed []string
	for _, tag := range tags {
		result, err := g.tagged.Get(g.t.Context(), tag)
		must(g.t, err)
		if result.Status == larder.Miss {
			changed = append(changed, tag)
		} else if result.Status != larder.Hit {
			changed = append(changed, "~"+tag)
		}
	}
	return strings.Join(changed, " ")
}

func sign(key, text string) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// post takes a header's names and values in turn.
func post(body string, header ...string) *http.Request {
	return with(httptest.NewRequest("POST", "/hook", strings.NewReader(body)), header...)
}

func with(r *http.Request, header ...string) *http.Request {
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return r
}

func github(event, id, body string) *http.Request {
	return post(body, "X-GitHub-Event", event, "X-GitHub-Delivery", id, "X-Hub-Signature-256", "sha256="+hex.EncodeToString(sign(secret, body)))
}

func shopify(prefix, topic, body string) *http.Request {
	return post(body, prefix+"Shopify-Topic", topic, prefix+"Shopify-Webhook-Id", "id",
		prefix+"Shopify-Hmac-Sha256", base64.StdEncoding.EncodeToString(sign(secret, body)))
}

func standard(key string, at time.Time, body string) *http.Request {
	timestamp := fmt.Sprint(at.Unix())
	return post(body, "webhook-id", "id", "webhook-timestamp", timestamp,
		"webhook-signature", "v1,"+base64.StdEncoding.EncodeToString(sign(key, "id."+timestamp+"."+body)))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// unread fails the test if the request's body is read.
func unread(t *testing.T, r *http.Request) *http.Request {
	r.Body = io.NopCloser(readerFunc(func([]byte) (int, error) {
		t.Error("the body was read")
		return 0, io.EOF
	}))
	return r
}
