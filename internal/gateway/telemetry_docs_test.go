package gateway

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/accesslog"
	"github.com/larder-cache/larder/telemetry"
)

func TestManualListsEveryMetricAndNoOther(t *testing.T) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	listed := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(larder_\\w+)` \\|([^|]*)\\|").FindAllStringSubmatch(string(manual), -1) {
		listed[row[1]] = strings.NewReplacer("`", "", " ", "").Replace(row[2])
	}
	g := new(Gateway)
	g.accessLog, g.config.file.outbox = new(accesslog.Log), new(outboxSection)
	descs := make(chan *prometheus.Desc, 1000)
	for _, c := range append(g.collectors(), telemetry.Collector(new(larder.Cache))) {
		c.Describe(descs)
	}
	close(descs)
	described := regexp.MustCompile(`fqName: "(\w+)".*variableLabels: \{(.*?)\}`)
	for desc := range descs {
		found := described.FindStringSubmatch(desc.String())
		if labels, ok := listed[found[1]]; !ok || labels != found[2] {
			t.Errorf("docs/monitoring.md has no row for %s with the labels %q", found[1], found[2])
		}
		delete(listed, found[1])
	}
	for name := range listed {
		t.Errorf("docs/monitoring.md lists %s, which does not exist", name)
	}
}
