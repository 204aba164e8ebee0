package graphql

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/explain"
	"github.com/larder-cache/larder/internal/gqldoc"
)

// Explain says what the Middleware would do with a request now, as httpcache's does. It reads the body, and changes nothing.
func (m *Middleware) Explain(r *http.Request) httpcache.Explanation {
	if !m.core.takes(r) {
		return explain.Uncached("not-cached", "it is not the GraphQL endpoint")
	}
	g := m.core.bystander()
	// It is said to have its room already, so that it takes none from the entries.
	held := &buffer{limit: g.config.MaxBodySize, reserved: g.config.MaxBodySize}
	c, err := g.readCall(r, held, nil)
	if err != nil {
		e := explain.Uncached(refusalOwn, whyRefused(err))
		e.Status, e.Forward, e.Headers = "BYPASS", "request", map[string]string{"Cache-Control": refusalOf(err, r.Header).header.Get("Cache-Control")}
		return e
	}
	beneath := m.http.Explain(c.standInFor(r, g.proxy))
	e, secrets := beneath, c.secrets()
	e.Sections = nil
	m.describeOperation(&e, c)
	for _, section := range beneath.Sections {
		for _, fact := range section.Facts {
			switch {
			case section.Title == explain.Key && fact.Label == "path":
				c.describeKey(&e, r)
			// These are about the GET that stands in for the request.
			case section.Title == explain.Rule, strings.HasPrefix(fact.Label, "parameter "), strings.Contains(fact.Value, engine.StandIn):
			case section.Title == explain.Tags || fact.Label == "state":
				e.Add(section.Title, fact.Label, explain.Conceal(fact.Value, secrets))
			default:
				e.Add(section.Title, fact.Label, fact.Value)
			}
		}
	}
	switch {
	case e.Reason == engine.ReasonInvalidated:
		e.Why = explain.Conceal(e.Why, secrets)
	case c.refusal == refusalSchema && !m.core.hasTried():
		e.Because("MISS", engine.ReasonCold, "the first request has the origin asked for its schema")
		e.Forward, e.Headers = "uri-miss", nil
	case c.refusal != "":
		e.Because(e.Status, c.refusal, "")
	}
	return e
}

// ExplainBefore returns a function that is Explain for the endpoint, and next for other requests, as Handler does.
func (m *Middleware) ExplainBefore(next func(*http.Request) httpcache.Explanation) func(*http.Request) httpcache.Explanation {
	return func(r *http.Request) httpcache.Explanation {
		if m.core.takes(r) {
			return m.Explain(r)
		}
		return next(r)
	}
}

// bystander returns a core that reads requests as g does now, but asks for no schema and whose findings g never sees.
func (g *core) bystander() *core {
	b := &core{config: g.config, cache: g.cache, engine: g.engine, plans: g.plans, proxy: g.proxy, matched: make([]atomic.Bool, len(g.matched)), glancing: true}
	b.current.Store(g.current.Load())
	b.audit.Do(func() {})
	return b
}

// forPersisted returns the context in which persisted queries are read.
func (g *core) forPersisted(ctx context.Context) context.Context {
	return engine.WithScope(context.WithoutCancel(ctx), engine.Scope{Glance: g.glancing})
}

// hasTried reports whether the schema was given, or has been asked for.
func (g *core) hasTried() bool {
	select {
	case <-g.tried:
		return true
	default:
		return g.tried == nil
	}
}

// whyRefused repeats only errors that are known to quote nothing of the request.
func whyRefused(err error) string {
	_, limited := errors.AsType[*gqldoc.LimitError](err)
	if limited || slices.ContainsFunc([]error{errNotPersisted, errMutationByGet, errBadHash, errTooLarge}, func(own error) bool { return errors.Is(err, own) }) {
		return err.Error()
	}
	return "its body could not be read"
}

func (m *Middleware) describeOperation(e *httpcache.Explanation, c *call) {
	p := c.plan
	if p == nil {
		e.Add(explain.Rule, "operation", "none that Larder can read")
		return
	}
	e.Add(explain.Rule, "operation", cmp.Or(p.Name, "(unnamed)"))
	for i, root := range p.Roots {
		var matched []string
		for _, r := range p.rules[i] {
			matched = append(matched, r.subject())
		}
		if root.Hint.MaxAge > 0 || root.Hint.Capped || root.Hint.Private {
			matched = append(matched, "@cacheControl in the schema")
		}
		text := cmp.Or(strings.Join(matched, ", "), "no rule")
		if c.refusal == "" && matched != nil && root.Hint.MaxAge <= 0 && speaksFor(p.Operation, &p.Roots[i], p.rules[i], (*Rule).hasLifetime) == nil {
			text += ", but none gives the field itself a lifetime"
		}
		e.Add(explain.Rule, "field "+root.Field, text)
	}
	switch {
	case p.policy == nil:
	case p.covered || p.policy.NoStore:
		e.Add(explain.Rule, "policy", p.policy.String())
	default:
		e.Add(explain.Rule, "policy", "the response's own, up to "+p.policy.String())
	}
	if p.scope != "" {
		e.Add(explain.Rule, "scope", string(p.scope))
	}
	switch {
	case p.knowledge.Schema != nil:
	case m.core.hasTried():
		e.Add(explain.Rule, "schema", "none: the origin did not give it")
	default:
		e.Add(explain.Rule, "schema", "not yet asked for, so hints, type rules and the key may change")
	}
	if c.unseen != nil && c.way == mutating {
		e.Add(explain.Tags, "invalidates", "the entities that it returns, and its rules' invalidate")
	}
}

func (r *Rule) subject() string {
	switch {
	case r.Operation != "":
		return "operation: " + r.Operation
	case r.Field != "":
		return "field: " + r.Field
	default:
		return "type: " + r.Type
	}
}

// describeKey lists what appendAnswerKey hashes.
func (c *call) describeKey(e *httpcache.Explanation, r *http.Request) {
	e.Add(explain.Key, "path", r.URL.EscapedPath())
	e.Add(explain.Key, "document", "without its white space, comments and order of arguments")
	if c.plan.knowledge.Schema != nil {
		e.Add(explain.Key, "schema", "its fingerprint")
	}
	for _, name := range memberNames(c.canonical) {
		e.Add(explain.Key, "variable "+name, explain.Hidden)
	}
	for _, name := range memberNames(c.extensions) {
		e.Add(explain.Key, "extension "+name, explain.Hidden)
	}
	for parameter := range strings.SplitSeq(string(c.others), "&") {
		if parameter != "" {
			e.Add(explain.Key, "parameter "+explain.NameOf(parameter), explain.Hidden)
		}
	}
}

func memberNames(object []byte) []string {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // it is an object or nothing
	return slices.Sorted(maps.Keys(members))
}

// secrets returns the values that the HTTP cache is not shown, and that a tag may have been made from.
func (c *call) secrets() []string {
	texts := []string{string(c.others)}
	var collect func(value any)
	collect = func(value any) {
		switch value := value.(type) {
		case string:
			texts = append(texts, value)
		case []any:
			for _, element := range value {
				collect(element)
			}
		case map[string]any:
			for _, member := range value {
				collect(member)
			}
		}
	}
	for _, object := range [...][]byte{c.variables, c.extensions} {
		var value any
		_ = json.Unmarshal(object, &value) // what is not JSON is in no tag
		collect(value)
	}
	return explain.Secrets(texts...)
}
