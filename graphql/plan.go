package graphql

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/gqldoc"
)

// A plan is all that follows from a document, its operation's name and the schema.
type plan struct {
	*gqldoc.Operation
	// document and operationName are the client's own.
	document, operationName string
	knowledge               *knowledge
	tally                   *engine.Tally

	// refusal says why the operation is not looked up, if so.
	refusal string
	// scope is empty if no rule has a say.
	scope httpcache.Scope
	// policy is the strictest of those that apply, or nil. Unless covered is set, it only shortens what the origin allows.
	policy        *larder.Policy
	covered       bool
	browser, edge time.Duration
	// rules has for each root field those that match it.
	rules [][]*Rule
	// types are all that its answer may depend on, and changeable the entities' that a mutation may change.
	types, changeable []string
	// exempt has each root field and type that a rule exempts.
	exempt map[[2]string]bool

	// plainUntil is set for a while once the origin has refused the additions and answered the document without them.
	plainUntil atomic.Int64
}

// Why an answer is not stored, as Cache-Status gives it. docs/graphql.md explains each.
const (
	refusalMutation  = "mutation"
	refusalStream    = "stream"
	refusalRule      = "rule"
	refusalUnread    = "graphql-unread"
	refusalSchema    = "graphql-schema"
	refusalErrors    = "graphql-errors"
	refusalUnchanged = "graphql-verbatim"
	refusalOwn       = "graphql-refused"
)

func (g *core) newPlan(document, operationName string, k *knowledge) (*plan, error) {
	op, err := gqldoc.Analyse(document, operationName, &k.Options)
	if err != nil {
		return nil, err
	}
	g.noteOperation(op.Name)
	p := &plan{Operation: op, document: document, operationName: operationName, knowledge: k, rules: make([][]*Rule, len(op.Roots))}
	if p.matchRules(g.config.Rules); !g.glancing {
		p.tally = g.engine.Operation(op.Name)
	}
	switch {
	case op.Kind == gqldoc.Mutation:
		p.refusal = refusalMutation
	case op.Kind == gqldoc.Subscription || op.Incremental:
		p.refusal = refusalStream
	case op.Unknown || (k.Schema == nil && g.hasTypeRules()):
		p.refusal = refusalSchema // a rule that forbids it may not have been seen to match
	default:
		p.applyRules()
	}
	return p, nil
}

func (p *plan) matchRules(rules []Rule) {
	types, changeable := map[string]bool{}, map[string]bool{}
	p.exempt = map[[2]string]bool{}
	for i := range p.Roots {
		root := &p.Roots[i]
		// A connection's total depends on nodes that are not selected.
		own := slices.Concat(append([][]string{root.Types}, root.Returns...)...)
		for j := range rules {
			if r := &rules[j]; r.names(p.Operation, root) || (r.Type != "" && slices.Contains(own, r.Type)) {
				p.rules[i] = append(p.rules[i], r)
				for _, name := range r.Exempt {
					p.exempt[[2]string{root.Field, name}] = true
				}
			}
		}
		for _, name := range own {
			types[name] = true
		}
		for _, name := range root.Entities {
			if !p.exempt[[2]string{root.Field, name}] {
				changeable[name] = true
			}
		}
	}
	p.types, p.changeable = slices.Sorted(maps.Keys(types)), slices.Sorted(maps.Keys(changeable))
}

func (p *plan) size() int64 {
	return 256 + p.Size + int64(len(p.document)+48*len(p.rules)+16*(len(p.types)+len(p.changeable))+64*len(p.exempt))
}

func (r *Rule) names(op *gqldoc.Operation, root *gqldoc.Root) bool {
	return (r.Operation != "" && r.Operation == op.Name) || r.Field == root.Field
}

// speaksFor returns those of a root's rules that are about the field itself. A rule for a type
// that lies deeper may only make things stricter: a Product in a Cart does not make the Cart public.
func speaksFor(op *gqldoc.Operation, root *gqldoc.Root, rules []*Rule, says func(*Rule) bool) (found []*Rule) {
	ofType := func(names []string) func(*Rule) bool {
		return func(r *Rule) bool { return says(r) && r.Type != "" && slices.Contains(names, r.Type) }
	}
	// Of an interface or a union, each type that it may be needs a rule.
	everyType := !slices.ContainsFunc(root.Returns, func(names []string) bool { return !slices.ContainsFunc(rules, ofType(names)) })
	for _, r := range rules {
		if says(r) && (r.names(op, root) || (everyType && slices.ContainsFunc(root.Returns, func(names []string) bool { return ofType(names)(r) }))) {
			found = append(found, r)
		}
	}
	return found
}

func (r *Rule) hasLifetime() bool { return r.Policy != larder.Policy{} }

func (r *Rule) scope() httpcache.Scope {
	if r.Policy.Private {
		return httpcache.ScopeUser
	}
	return r.Scope
}

// scopes are in order of strictness.
var scopes = []httpcache.Scope{"", httpcache.ScopePublic, httpcache.ScopeAuto, httpcache.ScopeUser}

func stricter(a, b httpcache.Scope) httpcache.Scope {
	return scopes[max(slices.Index(scopes, a), slices.Index(scopes, b))]
}

// forever is longer than any lifetime.
const forever = time.Duration(1<<63 - 1)

func (p *plan) applyRules() {
	ruled := false
	p.covered, p.browser, p.edge = len(p.Roots) > 0, forever, forever
	for i := range p.Roots {
		root, rules := &p.Roots[i], p.rules[i]
		scope, browser, edge := httpcache.ScopeAuto, forever, forever
		if speaksFor(p.Operation, root, rules, func(r *Rule) bool { return r.Scope == httpcache.ScopePublic }) != nil {
			scope = httpcache.ScopePublic
		}
		for _, r := range rules {
			ruled, scope = ruled || r.hasLifetime() || r.Scope != "", stricter(scope, r.scope())
			if r.hasLifetime() {
				p.policy = tighten(p.policy, r.Policy)
			}
			browser, edge = min(browser, cmp.Or(r.BrowserMaxAge, forever)), min(edge, cmp.Or(r.EdgeMaxAge, forever))
		}
		covering := speaksFor(p.Operation, root, rules, (*Rule).hasLifetime)
		if !slices.ContainsFunc(covering, func(r *Rule) bool { return r.BrowserMaxAge > 0 }) {
			browser = 0
		}
		if !slices.ContainsFunc(covering, func(r *Rule) bool { return r.EdgeMaxAge > 0 }) {
			edge = 0
		}
		switch hint := root.Hint; {
		case covering == nil && hint.MaxAge > 0:
			ruled, p.policy = true, tighten(p.policy, larder.Policy{MaxAge: hint.MaxAge})
		case hint.Capped:
			p.policy = shorten(p.policy, hint.Ceiling)
		}
		if root.Hint.Private {
			ruled, scope = true, httpcache.ScopeUser
		}
		p.covered = p.covered && (covering != nil || root.Hint.MaxAge > 0)
		p.scope, p.browser, p.edge = stricter(p.scope, scope), min(p.browser, browser), min(p.edge, edge)
	}
	if !ruled {
		p.scope = ""
	}
	if p.policy != nil && p.policy.NoStore {
		p.refusal = refusalRule
	}
	if !p.covered {
		p.browser, p.edge = 0, 0
	}
}

// tighten returns the stricter of two policies in each respect. The first may be nil.
func tighten(a *larder.Policy, b larder.Policy) *larder.Policy {
	b = b.WithDefaults()
	a = cmp.Or(a, &b)
	strictest := larder.Policy{
		MaxAge: min(a.MaxAge, b.MaxAge), StaleWhileRevalidate: min(a.StaleWhileRevalidate, b.StaleWhileRevalidate), StaleIfError: min(a.StaleIfError, b.StaleIfError),
	}
	// Without any window it would be Short.
	if a.NoStore || b.NoStore || strictest == (larder.Policy{}) {
		return &larder.Policy{NoStore: true}
	}
	if strictest.MaxAge > 0 {
		strictest.Jitter = max(a.Jitter, b.Jitter)
	}
	return &strictest
}

// shorten applies a hint, which says nothing of the stale windows.
func shorten(p *larder.Policy, maxAge time.Duration) *larder.Policy {
	if maxAge <= 0 {
		return &larder.Policy{NoStore: true}
	}
	return tighten(p, larder.Policy{MaxAge: maxAge, StaleWhileRevalidate: forever, StaleIfError: forever})
}
