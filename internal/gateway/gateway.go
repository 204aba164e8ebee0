package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/admin"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/hit"
	"github.com/larder-cache/larder/internal/hitpath"
	"github.com/larder-cache/larder/store/storeurl"
)

// maxHeaderBytes is several times what browsers send with a full jar of cookies.
const maxHeaderBytes = 64 << 10

// Gateway is a server whose ports are open.
type Gateway struct {
	config Config
	// site is the origin without its base path, where some APIs have their key.
	site  string
	log   *slog.Logger
	cache *larder.Cache
	store storeurl.Store // nil if there is none
	proxy *proxy

	server   *http.Server
	listener *hitpath.Listener

	adminServer   *http.Server
	adminListener net.Listener // nil if the admin API is off
}

// Listen checks the configuration and opens the ports. The caller must then call Serve.
func Listen(config Config, log *slog.Logger) (_ *Gateway, err error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	origin, err := config.originURL()
	if err != nil {
		return nil, err
	}
	g := &Gateway{config: config, site: origin.Scheme + "://" + origin.Host, log: log, proxy: newProxy(origin, &config, log)}
	if err := g.openCache(); err != nil {
		return nil, err
	}
	if err = g.listenAdmin(origin); err == nil {
		err = g.listenPublic(origin)
	}
	if err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *Gateway) openCache() (err error) {
	c := &g.config
	config := larder.Config{
		Memory: int64(c.Memory), LoadTimeout: c.OriginTimeout, Logger: g.log,
		Name: c.Name, Deploy: c.Deploy, Leaseless: c.Leaseless, StoreTimeout: c.StoreTimeout,
		// A response has a head too.
		MaxStoredSize: int(max(32<<20, c.MaxObject+1<<20)),
	}
	if strings.TrimSpace(c.Store) != "" {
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

func (g *Gateway) listenPublic(origin *url.URL) error {
	c := &g.config
	limits, err := budget.New(g.cache, budget.Config{
		Name: "gateway " + origin.String(), Requests: c.BudgetRequests, Per: c.BudgetPer, Concurrency: c.BudgetConcurrency,
		PerCredential: c.BudgetPerCredential, Shared: c.BudgetShared, Visitors: true,
	})
	if err != nil {
		return err
	}
	g.proxy.reverse.Transport = limits.Transport(g.proxy.transport)
	middleware, err := httpcache.New(g.cache, httpcache.Config{
		MaxObjectSize:      int64(g.config.MaxObject),
		StaleIfUnreachable: cmp.Or(g.config.StaleIfUnreachable, -1),
		// Gateways for different origins can share a ledger, but never a response.
		Name:  fmt.Sprint("gateway ", origin, " ", g.config.PreserveHost),
		Proxy: true,
	})
	if err != nil {
		return err
	}
	front := &front{config: &g.config, confined: g.proxy.basePath != "", next: middleware.Handler(g.proxy)}
	g.server = g.newServer(front)
	g.server.Protocols = new(http.Protocols)
	g.server.Protocols.SetHTTP1(true)
	g.server.Protocols.SetHTTP2(true)
	g.server.Protocols.SetUnencryptedHTTP2(true)
	if g.config.TLSCert != "" {
		if g.server.TLSConfig, err = g.config.tlsConfig(); err != nil {
			return err
		}
	}

	tcp, err := net.Listen("tcp", g.config.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	g.listener = hitpath.Listen(tcp, g.server, g.config.ClientTimeout, front.hits(hit.Of(middleware)))
	if isSelf(origin, tcp.Addr().(*net.TCPAddr)) {
		return fmt.Errorf("--origin is the gateway's own address (%v); give it another with --listen", tcp.Addr())
	}
	return nil
}

func isSelf(origin *url.URL, own *net.TCPAddr) bool {
	host := net.ParseIP(origin.Hostname())
	if strings.EqualFold(origin.Hostname(), "localhost") || host.IsUnspecified() {
		host = net.IPv4(127, 0, 0, 1)
	}
	return portOf(origin) == own.Port && (own.IP.Equal(host) || (own.IP.IsUnspecified() && host.IsLoopback()))
}

func (g *Gateway) listenAdmin(origin *url.URL) error {
	if g.config.Admin == "off" {
		return nil
	}
	address, err := net.ResolveTCPAddr("tcp", g.config.Admin)
	if err != nil {
		return fmt.Errorf("--admin: %w", err)
	}
	token := strings.TrimSpace(g.config.AdminToken)
	if token == "" && !address.IP.IsLoopback() {
		return fmt.Errorf("--admin %s is not a loopback address, so it needs a token: set LARDER_ADMIN_TOKEN", g.config.Admin)
	}
	if isSelf(origin, address) {
		return fmt.Errorf("--origin is the admin API's address (%v); give that another with --admin", address)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fmt.Errorf("--admin: %w", err)
	}
	g.adminListener = listener
	g.adminServer = g.newServer(admin.Handler(g.cache, admin.Config{Token: token}))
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
	storeKind, _, _ := strings.Cut(strings.TrimSpace(g.config.Store), ":")
	g.log.Info("serving", "url", g.URL(), "origin", g.site, "admin", g.AdminURL(), "memory", g.config.Memory.String(),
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
	_ = g.cache.Close()
	if g.store != nil {
		_ = g.store.Close()
	}
	g.proxy.transport.CloseIdleConnections()
}
