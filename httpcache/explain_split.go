package httpcache

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/reasons"
)

// This file compares a request with others for its URL. An operator's seldom is quite what visitors send.

// A shapePart is what a shape has under one label. Its value is a hash for each time that the label occurs.
type shapePart struct {
	ingredient
	hint string
}

func readShape(shape string, variedToo bool) (parts map[string]shapePart, whole bool) {
	parts, whole = map[string]shapePart{}, shape[0] == 1
	for shape = shape[1:]; shape != ""; {
		end := shapeHead + int(shape[shapeHead-1])
		name, hint, _ := strings.Cut(shape[shapeHead:end], "=")
		if i := (ingredient{kind: ingredientKind(shape[0] &^ shapeVaried), name: name}); variedToo || shape[0]&shapeVaried == 0 {
			i.value = parts[i.label()].value + shape[1:shapeHead-1]
			parts[i.label()] = shapePart{i, hint}
		}
		shape = shape[end:]
	}
	return parts, whole
}

// A difference is between a request's key and the last that its URL was stored under.
type difference struct {
	ingredient
	text string
	// lacking is set if only the stored key has it.
	lacking bool
}

// splitters returns the differences in order. vary is nil unless the request's own key leads to variants.
func (x *exchange) splitters(vary varyNames) (differences []difference) {
	shape, known := x.engine.Memos.Get(engine.Key{Space: x.route.space, ID: string(x.appendSubject(nil))})
	if !known {
		return nil
	}
	stored, allStored := readShape(shape, vary != nil)
	own, allOwn := readShape(string(x.appendShape(make([]byte, 0, 64<<10), vary)), true)
	for label, part := range own {
		if _, has := stored[label]; !has && allStored {
			differences = append(differences, difference{part.ingredient, "only this request has the " + label, false})
		}
	}
	for label, other := range stored {
		was := ""
		if other.hint != "" {
			was = ", which was " + other.hint
		}
		if part, has := own[label]; has && part.value != other.value {
			differences = append(differences, difference{other.ingredient, "the " + label + " differs" + was, false})
		} else if !has && allOwn {
			differences = append(differences, difference{other.ingredient, "this request lacks the " + label + was, true})
		}
	}
	slices.SortFunc(differences, func(a, b difference) int { return cmp.Compare(a.text, b.text) })
	return differences
}

func listDifferences(differences []difference) string {
	var texts []string
	for _, d := range differences[:min(len(differences), 3)] {
		texts = append(texts, d.text)
	}
	if len(differences) > len(texts) {
		texts = append(texts, "and more")
	}
	return strings.Join(texts, "; ")
}

// fixDifferences gives the reason's own fix only for what a scope can take out of the key.
func fixDifferences(reason string, differences []difference) string {
	var address, lacking, negotiated, scoped bool
	for _, d := range differences {
		switch {
		case (d.kind == ofRequest && d.name != "user") || (d.kind == ofHeader && roles[d.name] == roleRouting):
			address = true
			continue
		case d.kind == ofHeader && isShown(d.name):
			negotiated = negotiated || !d.lacking
		default:
			scoped = true
		}
		lacking = lacking || d.lacking
	}
	var fixes []string
	if address {
		fixes = append(fixes, "Ask about the whole URL that visitors use; if they use several hosts or schemes, redirect them to one.")
	}
	if lacking {
		fixes = append(fixes, "If visitors send what this request lacks, add it as a header and ask again.")
	}
	if negotiated {
		fixes = append(fixes, "No scope takes Accept, Accept-Encoding, Accept-Language or Origin out of the key: have clients send the same, or give the rule languages.")
	}
	if _, fix := reasons.Of(reason); scoped {
		fixes = append(fixes, fix)
	}
	return strings.Join(fixes, " ")
}

// othersRefusal returns the newest reason why a response to another class of requests was not stored,
// if that says more than the forecast does: a bare request may well hit, or be the first, while every visitor's is passed on.
func (f *forecast) othersRefusal() (why detail, class string) {
	cold, hit := f.reason == engine.ReasonCold, f.outcome.status == engine.Hit
	var newest time.Duration
	for other, label := range fateClasses {
		reason, ago := f.lastRefusal(uint8(other))
		// A response that anyone may have has made up for earlier ones.
		matters := cold || (hit && uint8(other) > f.fateClass() && reason == detailCredentials && f.found.object.allows != allCredentials)
		if reason != "" && matters && (why == "" || ago < newest) {
			why, class, newest = reason, label, ago
		}
	}
	return why, class
}
