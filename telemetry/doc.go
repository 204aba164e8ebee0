// Package telemetry gives a cache Prometheus metrics and OpenTelemetry spans. Neither costs a hit anything.
//
//	prometheus.MustRegister(telemetry.Collector(cache))
//	telemetry.Trace(cache, otel.GetTracerProvider())
//
// No key, tag, header, query string or error text is in either. docs/monitoring.md lists what is.
package telemetry
