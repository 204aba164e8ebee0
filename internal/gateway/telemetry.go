package gateway

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/larder-cache/larder/admin"
	"github.com/larder-cache/larder/internal/accesslog"
	"github.com/larder-cache/larder/telemetry"
)

// monitoring is what tells operators how the gateway is doing. It lasts as long as the cache.
type monitoring struct {
	accessLog *accesslog.Log           // nil if it is off
	traces    *sdktrace.TracerProvider // nil if they are off
	// serving is the context of Serve, once that has been called.
	serving atomic.Pointer[context.Context]
}

func (g *Gateway) openTelemetry() (err error) {
	if g.accessLog, err = accesslog.Open(g.config.AccessLog, g.log); err != nil {
		return fmt.Errorf("--access-log: %w", err)
	}
	if g.traces, err = newTracerProvider(g.log); err != nil {
		// The variables are often set for a whole cluster, so they do not keep a site down.
		g.log.Error("tracing is off", "cause", err)
	} else if g.traces != nil {
		telemetry.Trace(g.cache, g.traces)
	}
	return nil
}

// closeTelemetry comes after the cache's Close, which ends the spans of the loads that still run.
func (g *Gateway) closeTelemetry() {
	if g.traces != nil {
		flushTraces(g.traces, g.log)
	}
	g.accessLog.Close()
}

// ReopenAccessLog lets go of a log that has been rotated. If the new file cannot be opened, the old one stays in use.
func (g *Gateway) ReopenAccessLog() {
	if err := g.accessLog.Reopen(); err != nil {
		g.log.Error("the access log could not be reopened", "error", err)
	}
}

// monitored adds /metrics and /readyz to the admin API.
func (g *Gateway) monitored(config admin.Config) admin.Config {
	config.Metrics, config.Ready = g.metrics(), func() bool {
		ctx := g.serving.Load()
		return ctx != nil && (*ctx).Err() == nil
	}
	return config
}

func (g *Gateway) metrics() http.Handler { return telemetry.Handler(g.cache, g.collectors()...) }

// collectors are those of the parts that only a gateway has. They are first read once it serves, and so has started those.
func (g *Gateway) collectors() (all []prometheus.Collector) {
	counter := func(name, help string, read func() int64) {
		all = append(all, prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(read()) }))
	}
	if g.accessLog != nil {
		counter("larder_access_log_dropped_lines_total", "Lines that found no room, or could not be written.", g.accessLog.Dropped)
	}
	if g.config.file.outbox == nil {
		return all
	}
	counter("larder_outbox_drained_tags_total", "Tags taken from the outbox and recorded in the ledger.", func() int64 { return g.outbox.Stats().Drained })
	counter("larder_outbox_failures_total", "Attempts to drain the outbox that failed.", func() int64 { return g.outbox.Stats().Failures })
	return append(all, prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "larder_outbox_failing", Help: "1 if the latest attempt failed."}, func() float64 {
		if g.outbox.Stats().Failing {
			return 1
		}
		return 0
	}))
}
