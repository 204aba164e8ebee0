package gateway_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/larder-cache/larder/internal/gateway"
	"github.com/larder-cache/larder/internal/testserver"
)

const (
	clientsTrace = "0af7651916cd43dd8448eb211c80319c"
	clientsSpan  = "b7ad6b7169203331"
	traceparent  = "Traceparent: 00-" + clientsTrace + "-" + clientsSpan + "-01"
)

// collectSpans points the variables at a collector, and returns all that it is sent. Batches that follow each other decode as one.
func collectSpans(t *testing.T) *logBuffer {
	sent := new(logBuffer)
	url := serveOrigin(t, http1, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent.Write(body)
	}).URL
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "3600000") // so that only the shutdown sends any
	return sent
}

func (g *rig) stop() {
	g.drain()
	receive(g.t, g.stopped)
}

func containsAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %.2000q", part, text)
		}
	}
}

func TestLoadContinuesTheClientsTraceToTheOrigin(t *testing.T) {
	sent, seen := collectSpans(t), make(chan http.Header, 10)
	g := startGateway(t, http1, serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Header
		cacheable("page")(w, r)
	}).URL, configFlag(t, "rules: [{path: '/p/{id}', max_age: 1h, scope: public}]"))
	g.get("/p/1", traceparent, "Tracestate: vendor=1", "Baggage: user=ann").is("MISS", "page")
	g.get("/p/1", traceparent).is("HIT", "page")
	load := receive(t, seen)
	g.do(g.request("POST", "/cart", nil, traceparent))
	equal(t, "a write's header", "Traceparent: "+receive(t, seen).Get("Traceparent"), traceparent)
	g.stop()

	var data tracepb.TracesData
	must(t, proto.Unmarshal([]byte(sent.String()), &data))
	if len(data.GetResourceSpans()) != 1 || len(data.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()) != 1 {
		t.Fatalf("the collector got %v; want one span", &data)
	}
	span := data.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()[0]
	equal(t, "the name", span.GetName(), "load /p/{id}")
	equal(t, "the parent", hex.EncodeToString(span.GetParentSpanId()), clientsSpan)
	equal(t, "the origin's traceparent", load.Get("Traceparent"), fmt.Sprintf("00-%s-%x-01", clientsTrace, span.GetSpanId()))
	equal(t, "its tracestate", load.Get("Tracestate"), "vendor=1")
	equal(t, "its baggage", load.Get("Baggage"), "")
	containsAll(t, data.GetResourceSpans()[0].GetResource().String(), "service.name", `"larder"`)
}

func TestVariablesThatKeepTracingOff(t *testing.T) {
	for _, c := range [][3]string{
		{"OTEL_SDK_DISABLED", "true", ""},
		{"OTEL_TRACES_EXPORTER", "none", ""},
		{"OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf"},
	} {
		sent := collectSpans(t)
		t.Setenv(c[0], c[1])
		g := startGateway(t, http1, serveOrigin(t, http1, cacheable("page")).URL)
		g.get("/", traceparent).is("MISS", "page")
		g.stop()
		equal(t, "what was exported with "+c[0], sent.String(), "")
		containsAll(t, g.log.String(), c[2])
	}
	// No request is made, so there would be no span to send to the exporter's default address.
	collectSpans(t)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "127.0.0.1:0")
	g := startGateway(t, http1, unavailable(t))
	containsAll(t, g.log.String(), "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT must be an http:// or https:// URL")
}

// logged returns some fields of each line of an access log.
func logged(t *testing.T, name string) (lines []string) {
	text, err := os.ReadFile(name)
	must(t, err)
	for line := range strings.Lines(string(text)) {
		var e struct {
			Method, Path, Cache, Reason string
			Status, Bytes               int
		}
		must(t, json.Unmarshal([]byte(line), &e))
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(e.Method, e.Path, e.Status, e.Bytes, e.Cache, e.Reason)))
	}
	return lines
}

func TestAccessLogHasEveryRequestAndKeepsHitsOnTheirPath(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		name := filepath.Join(t.TempDir(), "access.log")
		g := startGateway(t, p, serveOrigin(t, http1, cacheable("page")).URL, "--access-log="+name, "--max-request-body=1B", "--drain-timeout=20s")
		g.get("/p?a=1").is("MISS", "page")
		g.get("/p?a=1").is("HIT", "page")
		g.do(g.request("HEAD", "/p?a=1", nil)).is("HIT", "")
		if !p.h2 {
			equal(t, "the requests that net/http handled", g.handled.Load(), 1)
		}
		g.do(g.request("PUT", "/p?a=1", nil))
		g.get("/p?a=1").is("MISS", "page")
		g.do(g.request("PUT", "/big", strings.NewReader("ab")))
		g.client.CloseIdleConnections()
		g.stop()
		// A line is written after its response has been sent, so HTTP/2's may overtake each other.
		equal(t, "the log", strings.Join(slices.Sorted(slices.Values(logged(t, name))), "; "), "GET /p?a=* 200 4 HIT; GET /p?a=* 200 4 MISS cold; "+
			"GET /p?a=* 200 4 MISS invalidated; HEAD /p?a=* 200 0 HIT; PUT /big 413 28; PUT /p?a=* 200 4 BYPASS method")
	}, http1, http1TLS, h2c)
}

func TestAccessLogHasUpgradesAndIsRotated(t *testing.T) {
	t.Parallel()
	name := filepath.Join(t.TempDir(), "access.log")
	g := startGateway(t, http1, serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: chat\r\n\r\n")
		}
	}).URL, "--access-log="+name)
	await := func(name string, lines int) {
		testserver.Await(t, "a line", func() error {
			if text, _ := os.ReadFile(name); strings.Count(string(text), "\n") < lines {
				return io.EOF
			}
			return nil
		})
	}
	wire := g.dial()
	equal(t, "the status", wire.ask(head("GET", "/chat", "Connection: Upgrade", "Upgrade: chat")).StatusCode, 101)
	must(t, wire.Close())
	await(name, 1)

	must(t, os.Rename(name, name+".1"))
	must(t, os.Mkdir(name, 0o700))
	g.ReopenAccessLog()
	containsAll(t, g.log.String(), "the access log could not be reopened")
	g.do(g.request("PUT", "/old", nil))
	await(name+".1", 2)

	must(t, os.Remove(name))
	g.ReopenAccessLog()
	g.do(g.request("PUT", "/new", nil))
	await(name, 1)
	equal(t, "the old log", strings.Join(logged(t, name+".1"), "; "), "GET /chat 101 0 BYPASS upgrade; PUT /old 200 0 BYPASS method")
	equal(t, "the new one", strings.Join(logged(t, name), "; "), "PUT /new 200 0 BYPASS method")
}

func TestAccessLogThatCannotBeOpenedIsAnError(t *testing.T) {
	config, err := configure("--origin="+unavailable(t), "--access-log="+filepath.Join(t.TempDir(), "absent", "log"))
	must(t, err)
	_, err = gateway.Listen(config, slog.New(slog.DiscardHandler))
	containsAll(t, fmt.Sprint(err), "--access-log", "absent")

	config, err = configure(configFlag(t, "origin: http://shop.test\naccess_log: '-'"))
	must(t, err)
	equal(t, "the file's setting", config.AccessLog, "-")
}

func TestGatewayIsReadyUntilItDrainsWhateverTheStoreDoes(t *testing.T) {
	t.Parallel()
	redis, arrived, release := testserver.StartRedis(t), make(chan struct{}), make(chan struct{})
	g := startGateway(t, http1, serveOrigin(t, http1, func(http.ResponseWriter, *http.Request) {
		close(arrived)
		<-release
	}).URL, "--store="+redis.URL, "--admin-token=token", "--drain-timeout=20s")
	ready := func() answer { return g.get(g.AdminURL() + "/readyz") }
	equal(t, "the status", ready().StatusCode, 200)

	redis.Kill()
	done := make(chan error)
	go func() {
		response, err := g.client.Get(g.URL())
		if err == nil {
			err = response.Body.Close()
		}
		done <- err
	}()
	receive(t, arrived)
	testserver.Await(t, "the store to be missed", func() error {
		if a := ready(); a.StatusCode != 200 || !strings.Contains(a.text, `"store":"cut off"`) {
			return fmt.Errorf("%d %s", a.StatusCode, a.text)
		}
		return nil
	})

	g.drain()
	equal(t, "the status while draining", ready().StatusCode, 503)
	equal(t, "that of /healthz", g.get(g.AdminURL()+"/healthz").StatusCode, 200)
	close(release)
	must(t, receive(t, done))
}

func TestMalformedHeaderOfTheOriginIsLoggedByItsName(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "session=\"hunter2\"hunter2\x01")
	}))
	defer origin.Close()
	g := startGateway(t, http1, origin.URL)
	g.get("/")
	if containsAll(t, g.log.String(), "could not be reached", "Set-Cookie:***"); strings.Contains(g.log.String(), "hunter2") {
		t.Errorf("the cookie is in the log: %s", g.log.String())
	}
}

func TestNoSecretReachesAnyTelemetry(t *testing.T) {
	const secret = "hunter2"
	spans, name := collectSpans(t), filepath.Join(t.TempDir(), "access.log")
	origin := serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
		switch filepath.Base(r.URL.Path) {
		case "broken":
			panic(http.ErrAbortHandler)
		case "failing":
			http.Error(w, r.URL.String(), 500)
		case "login":
			w.Header().Set("Set-Cookie", "session="+secret)
		case "graphql":
			w.Header().Set("Content-Type", "application/json")
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, `{"errors":[{"message":%q}]}`, string(body)+r.Header.Get("Authorization"))
		default:
			w.Header().Set("Cache-Control", "public, max-age=3600")
		}
	}).URL
	g := startGateway(t, http1, origin+"/key-"+secret, "--access-log="+name, "--admin-token="+secret, configFlag(t, `
rules:
  - {path: /auto, max_age: 1h, origin_headers: {X-Key: `+secret+`}}
  - {path: /public, max_age: 1h, scope: public}
  - {path: /me, max_age: 1h, scope: user}
graphql: {path: /graphql, rules: [{field: product, max_age: 1h}]}`))
	fields := []string{"Authorization: Bearer " + secret, "X-Api-Key: " + secret, "Baggage: user=" + secret, "Referer: /?token=" + secret, traceparent}
	query := "?token=" + secret + "&" + secret
	for i := range 100 { // enough for advice on what splits the key
		g.get("/auto", append(fields, fmt.Sprint("Cookie: session=", secret, i, "; ", secret))...)
	}
	fields = append(fields, "Cookie: session="+secret)
	for _, path := range []string{"/auto", "/public", "/me", "/plain", "/a;jsessionid=" + secret, "/login", "/failing", "/broken"} {
		for _, method := range []string{"GET", "GET", "PUT"} {
			g.do(g.request(method, path+query, nil, fields...))
		}
	}
	g.do(g.request("POST", "/graphql"+query, strings.NewReader(`{"query":"query Tea {product(token: \"`+secret+`\"){id}}"}`), append(fields, jsonType)...))
	g.dial().ask(head("GET", "http://ann:"+secret+"@shop.test/plain"+query))
	token := "Authorization: Bearer " + secret
	selection := fmt.Sprintf(`{"urls": ["/plain%s"], "users": [%q]}`, query, secret)
	equal(t, "the invalidation's status", g.do(g.request("POST", g.AdminURL()+"/v1/invalidate", strings.NewReader(selection), token, jsonType)).StatusCode, 200)

	equal(t, "the status without the token", g.get(g.AdminURL()+"/metrics").StatusCode, 401)
	shown := map[string]string{}
	for _, path := range []string{"/metrics", "/v1/stats", "/readyz"} {
		shown[path] = g.get(g.AdminURL()+path, token).text
	}
	g.stop()
	accessLog, err := os.ReadFile(name)
	must(t, err)
	shown["access log"], shown["spans"], shown["log"] = string(accessLog), spans.String(), g.log.String()
	for where, text := range shown {
		if at := strings.Index(text, secret); at >= 0 {
			t.Errorf("the secret is in %s: %q", where, text[max(0, at-200):at+len(secret)])
		}
	}

	containsAll(t, shown["access log"], `"/public?token=*&*"`, `"/a;*?token=*&*"`, `"/graphql?token=*&*"`, `"HIT"`)
	containsAll(t, shown["spans"], "load /me", "load Tea", "set-cookie", "/broken")
	containsAll(t, shown["/v1/stats"], "split-key", `"recent"`)
	containsAll(t, shown["/metrics"], `larder_route_reads_total{route="/public",status="hit"} 1`, `operation="Tea"`,
		"larder_budget_running_requests", "larder_access_log_dropped_lines_total 0", "go_goroutines", "process_cpu_seconds_total")
	if problems, err := promlint.New(strings.NewReader(shown["/metrics"])).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the linter says %v, %v", problems, err)
	}
}
