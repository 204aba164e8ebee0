package gateway

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/larder-cache/larder/edge"
	"github.com/larder-cache/larder/edge/cloudflare"
	"github.com/larder-cache/larder/edge/cloudfront"
	"github.com/larder-cache/larder/edge/fastly"
	"github.com/larder-cache/larder/edge/varnish"
	"github.com/larder-cache/larder/edge/vercel"
	"github.com/larder-cache/larder/internal/yamlfile"
)

// A cdnKind returns a vendor's keys, and what makes its CDN once they are read.
type cdnKind func(http.RoundTripper) (yamlfile.Keys, func() (edge.CDN, error))

var cdnKinds = map[string]cdnKind{
	"cloudflare": func(transport http.RoundTripper) (yamlfile.Keys, func() (edge.CDN, error)) {
		c := cloudflare.Config{Transport: transport}
		return yamlfile.Keys{"zone": &c.Zone, "token": &c.Token, "plan": &c.Plan, "endpoint": &c.Endpoint},
			func() (edge.CDN, error) { return cloudflare.New(c) }
	},
	"cloudfront": func(transport http.RoundTripper) (yamlfile.Keys, func() (edge.CDN, error)) {
		c := cloudfront.Config{Transport: transport}
		return yamlfile.Keys{
			"distribution": &c.Distribution, "tag_header": &c.TagHeader, "endpoint": &c.Endpoint,
			"max_items_per_hour": positive(&c.MaxItemsPerHour), "paths": func(list *yamlfile.Value) { c.Paths = readPaths(list) },
		}, func() (edge.CDN, error) { return cloudfront.New(c) }
	},
	"fastly": func(transport http.RoundTripper) (yamlfile.Keys, func() (edge.CDN, error)) {
		c := fastly.Config{Transport: transport}
		return yamlfile.Keys{"service": &c.Service, "token": &c.Token, "endpoint": &c.Endpoint},
			func() (edge.CDN, error) { return fastly.New(c) }
	},
	"varnish": func(transport http.RoundTripper) (yamlfile.Keys, func() (edge.CDN, error)) {
		c := varnish.Config{Transport: transport}
		return yamlfile.Keys{"url": &c.URL, "method": &c.Method, "header": &c.Header, "soft_header": &c.SoftHeader},
			func() (edge.CDN, error) { return varnish.New(c) }
	},
	"vercel": func(transport http.RoundTripper) (yamlfile.Keys, func() (edge.CDN, error)) {
		c := vercel.Config{Transport: transport}
		return yamlfile.Keys{"project": &c.Project, "token": &c.Token, "team": &c.Team, "target": &c.Target, "endpoint": &c.Endpoint},
			func() (edge.CDN, error) { return vercel.New(c) }
	},
}

// An edgeSection is the file's. Making its CDNs calls nothing.
type edgeSection struct {
	cdns      []edge.CDN
	transport *http.Transport
	problems  yamlfile.Problems
	running   *edge.Edge // nil until a Gateway starts
}

func (s *edgeSection) read(list *yamlfile.Value) {
	s.transport = http.DefaultTransport.(*http.Transport).Clone()
	for _, item := range list.Items() {
		if cdn, ok := s.readCDN(item); ok {
			s.cdns = append(s.cdns, cdn)
		}
	}
}

func (s *edgeSection) readCDN(v *yamlfile.Value) (cdn edge.CDN, ok bool) {
	if v.IsProbe() {
		s.probeCDN(v)
		return cdn, false
	}
	kind := readKind(v)
	if kind == nil {
		return cdn, false
	}
	// The limits are read once there are defaults for them to replace.
	keys, build := s.keysOf(kind, func(*yamlfile.Value) {})
	if !v.Decode(keys) {
		return cdn, false
	}
	cdn, err := build()
	if limits := v.Key("limits"); limits != nil && !s.readLimits(limits, &cdn.Limits) && err == nil {
		return cdn, false
	}
	if err == nil {
		err = edge.Check(cdn)
	}
	if err != nil {
		for text := range strings.SplitSeq(err.Error(), "\n") {
			s.problems = append(s.problems, keyNamedIn(v, text).Problem(text))
		}
		return cdn, false
	}
	// It is sound by itself, so what is left is a clash with one before it.
	if err = edge.Check(append(slices.Clip(s.cdns), cdn)...); err != nil {
		s.problems = append(s.problems, cmp.Or(v.Key("tag_header"), v).Problem(strings.TrimPrefix(err.Error(), "edge: ")))
	}
	return cdn, err == nil
}

func (s *edgeSection) keysOf(kind cdnKind, readLimits func(*yamlfile.Value)) (yamlfile.Keys, func() (edge.CDN, error)) {
	keys, build := kind(s.transport)
	keys["kind"], keys["limits"] = new(string), readLimits
	return keys, build
}

func (s *edgeSection) probeCDN(v *yamlfile.Value) {
	for name, kind := range cdnKinds {
		keys, _ := s.keysOf(kind, func(limits *yamlfile.Value) { s.readLimits(limits, new(edge.Limits)) })
		v.Variant("kind", name).Decode(keys)
	}
}

func readKind(v *yamlfile.Value) cdnKind {
	names := strings.Join(slices.Sorted(maps.Keys(cdnKinds)), ", ")
	at := v.Key("kind")
	if at == nil {
		v.Errorf("an item of edge must be a mapping with a kind, which is one of %s", names)
		return nil
	}
	name, ok := at.Text()
	kind := cdnKinds[strings.ToLower(strings.TrimSpace(name))]
	if ok && kind == nil {
		at.Errorf("kind must be one of %s", names)
	}
	return kind
}

func readPaths(list *yamlfile.Value) map[string][]string {
	all := map[string][]string{}
	for _, item := range list.Items() {
		var tag string
		var paths []string
		item.Decode(yamlfile.Keys{"tag": &tag, "purge": &paths})
		all[tag] = append(all[tag], paths...)
	}
	return all
}

func (s *edgeSection) readLimits(v *yamlfile.Value, l *edge.Limits) bool {
	usual := l.Batch
	ok := v.Decode(yamlfile.Keys{
		"batch": positive(&l.Batch), "calls": rates(&l.Calls), "items": rates(&l.Items), "gather": &l.Gather, "echo": &l.Echo,
	})
	if usual > 0 && l.Batch > usual {
		warning := v.Key("batch").Problem("batch is above the default for this CDN; if it refuses so large a call, purges stop")
		warning.Warning = true
		s.problems = append(s.problems, warning)
	}
	return ok
}

// rates reads a list in place of the vendor's own.
func rates(target *[]edge.Rate) func(*yamlfile.Value) {
	return func(list *yamlfile.Value) {
		*target = nil
		for _, item := range list.Items() {
			var r edge.Rate
			if item.Decode(yamlfile.Keys{"count": positive(&r.N), "per": &r.Per, "burst": positive(&r.Burst)}) && (r.N == 0 || r.Per <= 0 || r.Burst == 0) {
				item.Errorf("a rate needs all of count, per and burst, as in {count: 5, per: 1m, burst: 20}")
			}
			*target = append(*target, r)
		}
		if len(*target) == 0 && !list.Failed() { // a slip would lift the vendor's limit, or CloudFront's on spending
			list.Errorf("give at least one rate, or leave the key out for the CDN's own")
		}
	}
}
