package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/httpcache"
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
	config  Config
	log     *slog.Logger
	cache   *larder.Cache
	store   storeurl.Store // nil if there is none
	origins []*origin      // the main one first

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
	for _, warning := range problems {
		log.Warn(warning.Text, "at", warning.Place())
	}
	g := &Gateway{config: config, log: log}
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
	g.origins, _ = g.config.origins() // Check has found no problem
	for _, o := range g.origins {
		o.proxy = newProxy(o.url, &g.config, g.log)
		l := cmp.Or(o.limits, new(Limits))
		limits, err := budget.New(g.cache, budget.Config{
			Name: "gateway " + o.url.String(), Requests: l.BudgetRequests, Per: l.BudgetPer, Concurrency: l.BudgetConcurrency,
			PerCredential: l.BudgetPerCredential, Shared: l.BudgetShared, Visitors: true,
		})
		if err != nil {
			return err
		}
		o.proxy.reverse.Transport = limits.Transport(o.proxy.transport)
	}
	if err := g.openEdge(); err != nil {
		return err
	}
	middleware, err := httpcache.New(g.cache, g.config.caching(g.origins))
	if err != nil {
		return err
	}
	if err := g.listenAdmin(middleware); err != nil {
		return err
	}
	return g.listenPublic(middleware)
}

func (g *Gateway) openCache() (err error) {
	c := &g.config
	config := larder.Config{
		Memory: int64(c.Memory), LoadTimeout: c.OriginTimeout, Logger: g.log,
		Name: c.Name, Deploy: c.Deploy, Leaseless: c.Leaseless, StoreTimeout: c.StoreTimeout,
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

func (g *Gateway) listenPublic(middleware *httpcache.Middleware) (err error) {
	confined := slices.ContainsFunc(g.origins, func(o *origin) bool { return o.proxy.basePath != "" })
	front := &front{config: &g.config, confined: confined, next: middleware.Handler(g.origins[0].proxy)}
	answer, takesPost := hit.Of(middleware), func(*http.Request) bool { return false }
	if g.config.file.graphql != nil {
		endpoint, err := g.newEndpoint()
		if err != nil {
			return err
		}
		front.next, answer = endpoint.before(front.next), endpoint.hitsBefore(answer)
		takesPost = func(r *http.Request) bool { return endpoint.isPlainlyFor(r) && !front.isTooLarge(r) }
	}
	hooks, err := g.newWebhooks(middleware)
	if err != nil {
		return err
	}
	g.server, answer = g.newServer(g.accessLog.Handler(hooks.before(front))), hooks.hitsBefore(answer)
	g.server.Protocols = new(http.Protocols)
	g.server.Protocols.SetHTTP1(true)
	g.server.Protocols.SetHTTP2(true)
	g.server.Protocols.SetUnencryptedHTTP2(true)
	if g.server.TLSConfig, err = g.config.tlsConfig(); err != nil {
		return err
	}

	tcp, err := net.Listen("tcp", g.config.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	g.listener = hitpath.Listen(tcp, g.server, g.config.ClientTimeout, g.accessLog.Hits(front.hits(answer)), takesPost)
	return nil
}

func (g *Gateway) listenAdmin(middleware *httpcache.Middleware) error {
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
	g.adminServer = g.newServer(admin.Handler(g.cache, g.monitored(admin.Config{Token: strings.TrimSpace(g.config.AdminToken), URLTags: middleware.URLTags, Site: g.site(middleware)})))
	g.adminServer.WriteTimeout = 2 * g.config.ClientTimeout
	return nil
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
	g.log.Info("serving", "url", g.URL(), "origin", g.origins[0].proxy.site(), "admin", g.AdminURL(), "memory", g.config.Memory.String(),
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

	g.log.Info("draining", "timeout", g.config.DrainTimeout)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), g.config.DrainTimeout)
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
	for _, o := range g.origins {
		if o.proxy != nil {
			o.proxy.transport.CloseIdleConnections()
		}
	}
}
