package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/redis/rueidis"

	"github.com/larder-cache/larder/internal/redisstore"
)

const reconnectPause = 250 * time.Millisecond

// stayConnected makes the link, and sends the outcome of its first attempt to report.
//
// Once a client exists it redials by itself. But where a name has moved to a new primary,
// as in a hosted failover, it stays with the old one for as long as that answers; so a
// link is made again if it reaches a replica.
func (t *transport) stayConnected(option rueidis.ClientOption, report chan<- error) {
	for t.life.Err() == nil {
		ctx, hangUp := context.WithCancel(t.life)
		l := connect(ctx, option)
		t.link.Store(l)
		if report != nil {
			report <- l.err
			report = nil
		}
		if l.err == nil {
			select {
			case <-l.values.demoted:
			case <-l.control.demoted:
			case <-ctx.Done():
			}
		}
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
		}
		// The sockets go first, or rueidis would wait for a frozen server to say goodbye.
		hangUp()
		l.close()
	}
}

// connect makes a link whose sockets last until ctx is done.
func connect(ctx context.Context, option rueidis.ClientOption) *link {
	option = tune(ctx, option)
	secrets := []string{option.Password, option.Sentinel.Password}
	l := &link{}
	for _, lane := range []**conn{&l.control, &l.values} {
		client, err := rueidis.NewClient(option)
		if err != nil {
			l.err = fmt.Errorf("cannot connect: %w", advise(translate(err, secrets), option))
			return l
		}
		*lane = newConn(client, secrets)
	}
	// Any other failure may be that of one shard, and the rest can be used.
	if err := redisstore.Check(ctx, l.control); isRefusal(err) {
		l.err = advise(err, option)
	}
	return l
}

// advise says what the URL lacks, where the server's refusal does not.
func advise(err error, option rueidis.ClientOption) error {
	viaSentinel := option.Sentinel.MasterSet != ""
	switch {
	case redisstore.HasCode(err, "NOAUTH"):
		const inURL = "add it to the URL, as in redis://:PASSWORD@HOST or redis://USER:PASSWORD@HOST"
		switch {
		case !viaSentinel || option.Sentinel.Password != "":
			return redisstore.ServerError("NOAUTH the server needs a password; " + inURL)
		case option.Password != "":
			return redisstore.ServerError("NOAUTH the sentinels need a password; add sentinel_password=PASSWORD to the URL")
		}
		return redisstore.ServerError("NOAUTH a password is needed; for the primary, " + inURL +
			"; for the sentinels, add sentinel_password=PASSWORD")
	case !viaSentinel && redisstore.HasCode(err, "unknown command 'EVAL'", "unknown command 'CLUSTER'", "unknown command 'SELECT'"):
		// Which of them a sentinel is sent first depends on the URL.
		return fmt.Errorf("%w; if this is a sentinel, add master_set=NAME to the URL, with the name that it watches", err)
	}
	return err
}

func (l *link) close() {
	for _, c := range []*conn{l.values, l.control} {
		if c != nil {
			c.client.Close()
		}
	}
}

func tune(ctx context.Context, option rueidis.ClientOption) rueidis.ClientOption {
	option.DisableCache = true
	option.DisableRetry = true
	option.ClientSetInfo = rueidis.DisableClientSetInfo
	option.PipelineMultiplex = -1 // one socket, so that concurrent calls share system calls
	option.ReadBufferEachConn, option.WriteBufferEachConn = bufferSize, bufferSize
	option.ClusterOption.MaxMovedRedirections = 8
	option.Sentinel.TopologyRefreshInterval = time.Second // in case the news of a failover is missed

	// A socket tells when the server is silent. For that it needs a reader that is
	// always waiting, and pings while idle; rueidis' own limit is only a last resort.
	option.AlwaysPipelining = true
	option.ConnWriteTimeout = time.Minute
	option.Dialer = net.Dialer{KeepAlive: pingInterval}
	option.Sentinel.Dialer = option.Dialer
	option.DialCtxFn = func(_ context.Context, address string, _ *net.Dialer, config *tls.Config) (net.Conn, error) {
		return dial(ctx, address, config)
	}
	return option
}

// isRefusal reports whether err is one that waiting will not cure. READONLY is not:
// during a hosted failover, the primary's name leads to a replica for a while.
func isRefusal(err error) bool {
	if _, ok := errors.AsType[redisstore.ServerError](err); ok {
		return !redisstore.HasCode(err, "LOADING", "BUSY", "CLUSTERDOWN", "TRYAGAIN", "MASTERDOWN",
			"READONLY", "MISCONF", "NOREPLICAS", "OOM", "max number of clients")
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, ok := errors.AsType[*net.OpError](err)
	return untrusted || notTLS || ok && op.Op == "remote error" // a TLS alert
}
