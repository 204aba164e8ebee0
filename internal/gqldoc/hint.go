package gqldoc

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/vektah/gqlparser/v2/ast"
)

// A Hint is the outcome of @cacheControl.
type Hint struct {
	// MaxAge is zero unless every part allows more.
	MaxAge  time.Duration
	Private bool
	// Ceiling is the least maxAge that is stated in so many words, if Capped is set.
	Ceiling time.Duration
	Capped  bool
}

// A policy gathers the hints of many parts. Its zero value restricts nothing.
type policy struct {
	ceiling         time.Duration
	capped, private bool
	// unstated is set if a part needs a maxAge and has none.
	unstated bool
}

func (p *policy) restrict(q policy) {
	if q.capped && (!p.capped || q.ceiling < p.ceiling) {
		p.ceiling, p.capped = q.ceiling, true
	}
	p.private = p.private || q.private
	p.unstated = p.unstated || q.unstated
}

func (p *policy) hint() Hint {
	h := Hint{Private: p.private, Ceiling: p.ceiling, Capped: p.capped}
	if !p.unstated {
		h.MaxAge = p.ceiling
	}
	return h
}

// An annotation is one use of @cacheControl.
type annotation struct {
	seconds                          int32
	stated, inherit, scoped, private bool
}

// newAnnotation takes the text of each argument, which is empty if it is not given.
func newAnnotation(maxAge, scope, inheritMaxAge string) annotation {
	a := annotation{inherit: inheritMaxAge == "true", private: scope == "PRIVATE"}
	a.scoped = a.private || scope == "PUBLIC"
	if seconds, err := strconv.ParseFloat(maxAge, 64); err == nil && !math.IsNaN(seconds) && !a.inherit {
		a.seconds, a.stated = int32(min(max(seconds, 0), math.MaxInt32)), true
	}
	return a
}

func annotationOf(directives ast.DirectiveList) annotation {
	d := directives.ForName("cacheControl")
	if d == nil {
		return annotation{}
	}
	text := func(name string) string {
		if arg := d.Arguments.ForName(name); arg != nil {
			return arg.Value.Raw
		}
		return ""
	}
	return newAnnotation(text("maxAge"), text("scope"), text("inheritMaxAge"))
}

func (a annotation) policy() policy {
	return policy{ceiling: time.Duration(a.seconds) * time.Second, capped: a.stated, private: a.private}
}

// policy is that of an object's field: its own hint beats that of the type it returns, argument by argument.
func (f *field) policy(root bool) policy {
	a := f.hint
	if f.returns != nil {
		t := f.returns.hint
		if !a.stated {
			a.seconds, a.stated = t.seconds, t.stated
		}
		if !a.scoped {
			a.private = t.private
		}
		a.inherit = cmp.Or(a.inherit, t.inherit)
	}
	p := a.policy()
	p.unstated = !a.stated && (root || f.returns != nil && !a.inherit)
	return p
}

// extensionHint reads extensions.cacheControl. A root field of the answer that it gives no maxAge has none.
func (o *Operation) extensionHint(extensions []byte, roots []string) Hint {
	var p policy
	stated := map[string]bool{}
	for h := range items(member(member(extensions, "cacheControl"), "hints")) {
		path := member(h.value, "path")
		if o.addedAt(path) {
			continue
		}
		scope, _ := scalarText(member(h.value, "scope"))
		a := newAnnotation(string(member(h.value, "maxAge")), scope, "")
		p.restrict(a.policy())
		if steps := appendScalars(nil, path, nil); a.stated && len(steps) == 1 {
			stated[steps[0]] = true
		}
	}
	for _, key := range roots {
		p.unstated = p.unstated || !stated[key]
	}
	return p.hint()
}
