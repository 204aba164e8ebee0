package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/larder-cache/larder"
)

// A division is the metrics of Counts by one label: query, route or operation.
type division struct {
	names                            names
	reads, storeHits, reasons, waits *prometheus.Desc
	// These are nil if loads and entries are not divided.
	loads, loadErrors, storeErrors, entries, bytes *prometheus.Desc
}

func (c *collector) newDivision(prefix, label string, loads bool) *division {
	d := &division{
		reads:     c.declare(prefix+"reads_total", "Reads, by the status of their answers.", label, "status"),
		storeHits: c.declare(prefix+"store_hits_total", "Hits that waited for the store. Memory answered the others.", label),
		reasons:   c.declare(prefix+"reasons_total", "Reads that were not hits, by why not.", label, "reason"),
		waits:     c.declare(prefix+"wait_duration_seconds", "Time of each read that memory could not answer.", label),
	}
	if loads {
		d.loads = c.declare(prefix+"load_duration_seconds", "Time of each load.", label)
		d.loadErrors = c.declare(prefix+"load_errors_total", "Loads that failed.", label)
		d.storeErrors = c.declare(prefix+"store_errors_total", "Calls to the store that failed or were skipped.", label)
		d.entries = c.declare(prefix+"entries", "Entries in memory.", label)
		d.bytes = c.declare(prefix+"entry_bytes", "Size of the entries in memory.", label)
	}
	return d
}

func (d *division) collect(to scrape, all map[string]larder.Counts) {
	for name, c := range d.names.group(all) {
		for status, n := range map[string]int64{
			"hit": c.Hits, "miss": c.Misses, "stale": c.Stale, "fallback": c.Fallbacks, "bypass": c.Bypasses, "error": c.Errors,
		} {
			to.counter(d.reads, n, name, status)
		}
		to.counter(d.storeHits, c.StoreHits, name)
		for reason, n := range c.Reasons {
			to.counter(d.reasons, n, name, reason)
		}
		to.histogram(d.waits, c.Waits, name)
		if d.loads == nil {
			continue
		}
		to.histogram(d.loads, c.LoadTimes, name)
		to.counter(d.loadErrors, c.LoadErrors, name)
		to.counter(d.storeErrors, c.StoreErrors, name)
		to.gauge(d.entries, float64(c.Entries), name)
		to.gauge(d.bytes, float64(c.Bytes), name)
	}
}

// A scrape takes metrics whose labels are printable.
type scrape chan<- prometheus.Metric

func (s scrape) counter(desc *prometheus.Desc, n int64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
}

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (s scrape) flag(desc *prometheus.Desc, set bool, labels ...string) {
	if set {
		s.gauge(desc, 1, labels...)
	} else {
		s.gauge(desc, 0, labels...)
	}
}

func (s scrape) histogram(desc *prometheus.Desc, h larder.Histogram, labels ...string) {
	bounds, count := larder.HistogramBounds(), uint64(0)
	cumulative := make(map[float64]uint64, len(bounds))
	for i, n := range h.Buckets {
		if count += uint64(n); i < len(bounds) {
			cumulative[bounds[i].Seconds()] = count
		}
	}
	s <- prometheus.MustNewConstHistogram(desc, count, h.Sum.Seconds(), cumulative, labels...)
}
