package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/larder-cache/larder/internal/keys"
)

// flushTimeout is the longest that a collector can hold up the gateway's exit.
const flushTimeout = 3 * time.Second

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// otlpVariable returns the name and the value of a setting. The one for traces beats the one for all signals.
func otlpVariable(setting string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_TRACES_" + setting; variable(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + setting
	}
	return name, variable(name)
}

// newTracerProvider returns nil unless the standard variables name a collector. The SDK reads the rest of them.
func newTracerProvider(log *slog.Logger) (*sdktrace.TracerProvider, error) {
	name, endpoint := otlpVariable("ENDPOINT")
	if endpoint == "" || strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true") || strings.EqualFold(variable("OTEL_TRACES_EXPORTER"), "none") {
		return nil, nil
	}
	// The exporter would fall back to its default address, and send the headers there.
	collector, err := url.Parse(endpoint)
	if err != nil || (collector.Scheme != "http" && collector.Scheme != "https") || collector.Host == "" {
		return nil, fmt.Errorf("%s must be an http:// or https:// URL", name)
	}
	if name, protocol := otlpVariable("PROTOCOL"); !strings.HasPrefix(strings.ToLower(cmp.Or(protocol, "http/")), "http/") {
		return nil, fmt.Errorf("%s must be http/protobuf or http/json, with the collector's HTTP port as the endpoint", name)
	}
	exporter, err := otlptracehttp.New(context.Background())
	if err != nil {
		return nil, errors.New(keys.Redact(err.Error()))
	}
	// The provider itself adds what the variables say, but lets this name beat theirs.
	service, err := resource.Merge(resource.NewSchemaless(attribute.String("service.name", "larder")), resource.Environment())
	if err != nil {
		return nil, err
	}
	log.Info("tracing", "collector", collector.Host)
	return sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(loggingExporter{exporter, log})), nil
}

// A loggingExporter reports failures in the gateway's log. The SDK would print them as they are.
type loggingExporter struct {
	sdktrace.SpanExporter
	log *slog.Logger
}

func (e loggingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil {
		e.log.Warn("spans could not be sent", "spans", len(spans), "error", keys.Redact(err.Error()))
	}
	return nil
}

func flushTraces(provider *sdktrace.TracerProvider, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := provider.Shutdown(ctx); err != nil {
		log.Warn("the last spans could not be sent", "error", keys.Redact(err.Error()))
	}
}

// passSpan makes the origin's span a child of the load's. A request that is no load keeps the client's own headers.
func passSpan(out *http.Request) {
	if trace.SpanContextFromContext(out.Context()).IsValid() {
		delete(out.Header, "Tracestate") // it is put back if it belongs to the span's trace
		propagation.TraceContext{}.Inject(out.Context(), propagation.HeaderCarrier(out.Header))
	}
}
