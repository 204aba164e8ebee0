package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/hit"
	"github.com/larder-cache/larder/internal/hitpath"
	"github.com/larder-cache/larder/outbox"
	"github.com/larder-cache/larder/store/storeurl"
)

// maxHeaderBytes is several times what browsers send with a full jar of cookies.
const maxHeaderBytes = 64 << 10

// Gateway is a server whose ports are open.
type Gateway struct {
	// config is the one that it started with. What a reload can change is read from current.
	config Config
	log    *slog.Logger
	cache  *larder.Cache
	store  storeurl.Store // nil if there is none

	current atomic.Pointer[setup]
	// reloading guards upstreams and closed, and lets one reload run at a time.
	reloading sync.Mutex
	upstreams []*upstream
	closed    bool

	outbox *outbox.Drainer // nil if there is none
	monitoring

	server   *http.Server
	listener *hitpath.Listener

	adminServer   *http.Server
	adminListener net.Listener // nil if the admin API is off
}

// Listen checks the configuration and opens the ports. The caller must then call Serve.
// An error is of the type yamlfile.Problems.
func Listen(config Config, log *slog.Logger) (*Gateway, error) {
	if err := config.checkContainer(log); err != nil {
		return nil, config.locate(err)
	}
	problems := config.Check()
	if problems.Fatal() {
		return nil, problems
	}
	g := &Gateway{config: config, log: log}
	g.logWarnings(problems)
	if err := g.openCache(); err != nil {
		return nil, config.locate(err)
	}
	if err := g.open(); err != nil {
		g.close()
		return nil, config.locate(err)
	}
	if err := g.startOutbox(); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *Gateway) open() error {
	if err := g.openTelemetry(); err != nil {
		return err
	}
	engine.Of(g.cache).DeclareBareContexts()
	if err := g.openEdge(); err != nil {
		return err
	}
	s, err := g.newSetup(&g.config, new(setup))
	if err != nil {
		return err
	}
	g.use(s)
	if err := g.listenAdmin(); err != nil {
		return err
	}
	return g.listenPublic()
}

func (g *Gateway) openCache() (err error) {
	c := &g.config
	config := larder.Config{
		Memory: int64(c.Memory), LoadTimeout: c.OriginTimeout, Logger: g.log,
		Name: c.Name, Leaseless: c.Leaseless, StoreTimeout: c.StoreTimeout,
		// A response has a head too.
		MaxStoredSize: int(max(32<<20, c.MaxObject+1<<20)),
	}
	if c.hasStore() {
		if g.store, err = storeurl.Open(context.Background(), c.Store); err != nil {
			return fmt.Errorf("--store: %w", err)
		}
		config.Store = g.store
	}
	if g.cache, err = larder.New(config); err != nil && g.store != nil {
		_ = g.store.Close()
	}
	return err
}

func (g *Gateway) newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: g.config.HeaderTimeout,
		ReadTimeout:       g.config.ClientTimeout, // for bodies that are only discarded; limitBody lifts it
		IdleTimeout:       g.config.IdleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(g.log.Handler(), slog.LevelWarn),
	}
}

func (g *Gateway) listenPublic() error {
	inForce := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.current.Load().handler.ServeHTTP(w, r) })
	g.server = g.newServer(g.accessLog.Handler(inForce))
	g.server.Protocols = new(http.Protocols)
	g.server.Protocols.SetHTTP1(true)
	g.server.Protocols.SetHTTP2(true)
	g.server.Protocols.SetUnencryptedHTTP2(true)
	if g.config.TLSCert != "" {
		g.server.TLSConfig = &tls.Config{
			NextProtos:     []string{"h2", "http/1.1"},
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return g.current.Load().certificate, nil },
		}
	}

	tcp, err := net.Listen("tcp", g.config.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	g.listener = hitpath.Listen(tcp, g.server, g.config.ClientTimeout,
		g.accessLog.Hits(func(remoteAddr string) hit.Func { return hits(&g.current, remoteAddr) }),
		func(r *http.Request) bool { return g.current.Load().takesPost(r) })
	return nil
}

func (g *Gateway) listenAdmin() error {
	if g.config.Admin == "off" {
		return nil
	}
	address, err := g.config.adminAddress()
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("--admin: %w", err)
	}
	g.adminListener = listener
	g.adminServer = g.newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.current.Load().admin.ServeHTTP(w, r) }))
	g.adminServer.WriteTimeout = 2 * g.config.ClientTimeout
	return nil
}

// newAdmin is called again only for another token, so what it is given must follow the setup in force.
func (g *Gateway) newAdmin(config *Config) http.Handler {
	return admin.Handler(g.cache, g.monitored(admin.Config{
		Token:   strings.TrimSpace(config.AdminToken),
		URLTags: func(rawURL string) ([]string, error) { return g.current.Load().middleware.URLTags(rawURL) },
		Site:    http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.current.Load().site.ServeHTTP(w, r) }),
		Explain: func(r *http.Request) admin.Explanation {
			return g.current.Load().explainer.explain(r, g.listener.Addr())
		},
	}))
}

// URL returns the address that clients use.
func (g *Gateway) URL() string {
	if g.config.TLSCert != "" {
		return "https://" + g.listener.Addr().String()
	}
	return "http://" + g.listener.Addr().String()
}

// AdminURL returns the address of the admin API, or "off".
func (g *Gateway) AdminURL() string {
	if g.adminListener == nil {
		return "off"
	}
	return "http://" + g.adminListener.Addr().String()
}

// Serve answers requests until ctx is done, then lets those in progress finish.
func (g *Gateway) Serve(ctx context.Context) error {
	defer g.close()
	g.serving.Store(new(ctx))
	storeKind, _, _ := strings.Cut(strings.TrimSpace(g.config.Store), ":")
	g.log.Info("serving", "url", g.URL(), "origin", g.current.Load().origins[0].proxy.site(), "admin", g.AdminURL(), "memory", g.config.Memory.String(),
		"store", cmp.Or(storeKind, "none"), "name", g.config.Name)
	failed := make(chan error, 2)
	go func() { failed <- g.server.Serve(g.listener) }()
	if g.adminServer != nil {
		go func() { failed <- g.adminServer.Serve(g.adminListener) }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	timeout := g.current.Load().config.DrainTimeout
	g.log.Info("draining", "timeout", timeout)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	err := g.listener.Shutdown(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		// Not a failure: event streams and WebSockets never finish by themselves.
		g.log.Warn("closing the connections that are still open")
		return nil
	}
	return err
}

func (g *Gateway) close() {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	g.closed = true
	if g.listener != nil {
		g.listener.Abort()
	}
	if g.adminListener != nil {
		_ = g.adminListener.Close() // the server closes it too, if it was started
		_ = g.adminServer.Close()
	}
	g.stopOutbox()
	_ = g.cache.Close()
	g.closeTelemetry()
	g.closeEdge()
	if g.store != nil {
		_ = g.store.Close()
	}
	for _, u := range g.upstreams {
		u.proxy.transport.CloseIdleConnections()
	}
}
