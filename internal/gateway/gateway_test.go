package gateway_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/larder-cache/larder/internal/gateway"
)

// listen opens a gateway and closes it again.
func listen(flags ...string) error {
	config, err := configure(flags...)
	if err != nil {
		return err
	}
	g, err := gateway.Listen(config, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return g.Serve(ctx)
}

func TestConfigurationErrorNamesItsCauseAndNoSecret(t *testing.T) {
	t.Parallel()
	origin := unavailable(t)
	taken := strings.TrimPrefix(origin, "http://")
	files, key := tlsFlags(t), string(keyPEM(t))
	for _, c := range []struct {
		want  string
		flags []string
	}{
		{"--origin must be a URL", []string{"--origin=shop.test/hunter2"}},
		{"--origin must be a URL", []string{"--origin=ftp://user:hunter2@shop.test"}},
		{"--origin must be a URL", []string{"--origin=http://user:hunter2%@shop.test"}},
		{"--origin must be a URL", []string{"--origin=http://:80"}},
		{"--origin must not hold a user name or password", []string{"--origin=http://user:hunter2@shop.test"}},
		{"--origin must not have a query", []string{"--origin=http://shop.test?key=hunter2"}},
		{"--origin must have a port between", []string{"--origin=http://shop.test:65536"}},
		{"--origin is the admin API's address", []string{"--admin=" + taken}},
		{"--origin is the admin API's address", []string{"--admin=127.0.0.1:80", "--origin=http://LocalHost"}},
		{"--listen: ", []string{"--listen=" + taken, "--origin=http://shop.test"}},
		{"--listen: ", []string{"--listen=8080"}},
		{"--listen and --admin each need", []string{"--listen="}},
		{"--store: ", []string{"--store=memcached://localhost"}},
		{"--store-timeout is", []string{"--store-timeout=-1s"}},
		{"--admin: ", []string{"--admin=" + taken, "--origin=http://shop.test"}},
		{"--admin: ", []string{"--admin=8081"}},
		{"--tls-cert and --tls-key must be given together", files[:1]},
		{"--tls-cert must name a PEM file", []string{"--tls-cert=" + t.TempDir(), files[1]}},
		{"--tls-key must name a PEM file", []string{files[0], "--tls-key=" + key}},
		{"--tls-cert and --tls-key: ", []string{files[0], strings.Replace(files[0], "--tls-cert", "--tls-key", 1)}},
		{"--memory is 1000 KiB", []string{"--memory=1000KiB"}},
		{`--memory: "1,5GB" is not a size`, []string{"--memory=1,5GB"}},
		{`--memory: "-1" is not a size`, []string{"--memory=-1"}},
		{`--memory: "9EiB" is not a size`, []string{"--memory=9EiB"}},
		{"--max-object is 65 MiB", []string{"--max-object=65MiB"}},
		{`"10.0.0.0/33" is not an IP address or a range`, []string{"--trusted-proxies=10.0.0.0/33"}},
		{"--stale-if-unreachable is -1s", []string{"--stale-if-unreachable=-1s"}},
		{"--origin-timeout is 0s", []string{"--origin-timeout=0"}},
		{"--client-timeout is 0s", []string{"--client-timeout=0"}},
		{"--header-timeout is -1s", []string{"--header-timeout=-1s"}},
		{"--idle-timeout is 0s", []string{"--idle-timeout=0"}},
		{"--drain-timeout is 0s", []string{"--drain-timeout=0"}},
	} {
		err := listen(append([]string{"--origin=" + origin, "--admin-token=hunter2"}, c.flags...)...)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80q: got %v; want %q", c.flags, err, c.want)
		} else if strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), key[40:80]) {
			t.Errorf("%q shows a secret", err)
		}
	}
}

// It is not parallel, so that no other test is given the port that it lets go of.
func TestGatewayIsNotItsOwnOriginAndFreesItsPorts(t *testing.T) {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address := probe.Addr().String()
	must(t, probe.Close())
	for _, host := range []string{"127.0.0.1", "localhost"} {
		err := listen("--listen="+address, "--origin=http://"+strings.Replace(address, "127.0.0.1", host, 1))
		if err == nil || !strings.Contains(err.Error(), "--origin is the gateway's own address") {
			t.Errorf("%s: got %v", host, err)
		}
	}
	if listen("--admin="+address, "--listen=nowhere", "--origin=http://shop.test") == nil {
		t.Error("a bad address is taken")
	}
	must(t, listen("--admin="+address, "--origin=http://shop.test"))
	must(t, listen("--listen="+address, "--origin=http://shop.test"))
}

func TestAdminNeedsATokenOffLoopback(t *testing.T) {
	t.Parallel()
	// The port is taken, so that a bind, were one tried, would fail and give another error.
	taken := strings.TrimPrefix(unavailable(t), "http://")
	_, port, _ := strings.Cut(taken, ":")
	for _, host := range []string{"", "0.0.0.0", "[::]", "192.0.2.1"} {
		err := listen("--origin=http://shop.test", "--listen="+taken, "--admin="+host+":"+port, "--admin-token= ")
		if err == nil || !strings.Contains(err.Error(), "needs a token") {
			t.Errorf("%q: got %v", host, err)
		}
	}
}

func TestAdminCanBeOffAndSecretsAreNotLogged(t *testing.T) {
	t.Parallel()
	origin := serveOrigin(t, http1, cacheable("page")).URL
	g := startGateway(t, http1, origin+"/bot-hunter2", "--admin=off", "--admin-token=hunter2")
	g.get("/v1/stats").is("MISS", "page")
	equal(t, "the admin URL", g.AdminURL(), "off")
	if log := g.log.String(); !strings.Contains(log, origin) || strings.Contains(log, "hunter2") {
		t.Errorf("the log is %s", log)
	}
}

func TestInvalidationIsSeenThroughTheGateway(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		var version atomic.Value
		version.Store("0")
		g := startGateway(t, p, serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Tag", "page:"+strings.TrimPrefix(r.URL.Path, "/base/"))
			cacheable(version.Load().(string))(w, r)
		}).URL+"/base", "--admin-token=hunter2")
		g.get("/a?q=%C3%A9").is("MISS", "0")
		g.get("/b").is("MISS", "0")
		equal(t, "the status without the token", g.admin("/v1/invalidate", `{"all": true}`), 401)
		for _, path := range []string{"/v1/invalidate", "/v1/expire"} {
			for _, selection := range []string{`{"tags": ["page:a"]}`, `{"urls": ["/a?q=é"]}`, `{"urls": ["https://www.shop.test/a?q=%c3%a9"]}`} {
				version.Store(path + selection)
				equal(t, "the status", g.admin(path, selection, "Authorization: Bearer hunter2"), 200)
				g.get("/a?q=%C3%A9").is("MISS", path+selection)
				g.get("/a?q=%C3%A9").is("HIT", path+selection)
				g.get("/b").is("HIT", "0")
			}
		}
		version.Store("last")
		g.admin("/v1/invalidate", `{"all": true}`, "Authorization: Bearer hunter2")
		g.get("/a?q=%C3%A9").is("MISS", "last")
		g.get("/b").is("MISS", "last")
	}, http1, http2TLS)
}

func TestAdminIsNotOpenedByAGatewayInFrontOfIt(t *testing.T) {
	t.Parallel()
	inner := startGateway(t, http1, unavailable(t))
	equal(t, "the direct status", inner.get(inner.AdminURL()+"/v1/stats").StatusCode, 200)
	equal(t, "the status through a gateway", startGateway(t, http1, inner.AdminURL()).get("/v1/stats").StatusCode, 403)
}

func TestDrainingLetsARequestFinish(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		release := make(chan struct{})
		g := startGateway(t, p, serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
			if cacheable("first")(w, r); r.URL.Path == "/slow" {
				flush(w)
				receive(t, release)
				io.WriteString(w, " last")
			}
		}).URL, "--drain-timeout=1m")
		g.get("/").is("MISS", "first")
		g.get("/").is("HIT", "first")
		response := g.open(g.request("GET", "/slow", nil))
		idle := g.dial()
		if p.tls {
			g.drain()
		} else {
			idle.ask(head("GET", "/"))
			g.drain()
		}
		idle.expectClosed() // so draining has begun
		equal(t, "the admin API's status", g.admin("/v1/expire", `{"tags": ["a"]}`), 200)
		close(release)
		readAnswer(t, response).is("MISS", "first last")
		receive(t, g.stopped)
		if log := g.log.String(); strings.Contains(log, "still open") {
			t.Errorf("the log is %s", log)
		}
	}, http1, http1TLS, http2TLS, h2c)
}

func TestDrainingEndsAStreamAtItsTimeout(t *testing.T) {
	over(t, func(t *testing.T, p protocol) {
		g := startGateway(t, p, serveOrigin(t, http1, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			flush(w)
			<-r.Context().Done()
		}).URL, "--drain-timeout=50ms")
		response := g.open(g.request("GET", "/", nil))
		g.drain()
		receive(t, g.stopped)
		if _, err := io.ReadAll(response.Body); err == nil || os.IsTimeout(err) {
			t.Errorf("the stream ended with %v", err)
		}
	}, http1, http2TLS)
}

func TestFitHeap(t *testing.T) {
	const unset = 1 << 60
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(unset))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	t.Setenv("GOMEMLIMIT", "")
	t.Setenv("GOGC", "50")
	gateway.FitHeap(ctx, 1000<<20)
	equal(t, "the limit when the operator has set GOGC", debug.SetMemoryLimit(-1), unset)

	t.Setenv("GOGC", "")
	gateway.FitHeap(ctx, 1000<<20)
	equal(t, "the limit", debug.SetMemoryLimit(-1), (1350+16)<<20)
}
