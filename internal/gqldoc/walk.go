package gqldoc

import (
	"cmp"
	"math/big"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// What the parts of an Operation are taken to hold, in bytes.
const (
	stringSize    = 16
	rootSize      = 256
	valueSize     = 80
	insertionSize = 40
	positionSize  = 24
	slotSize      = 32
	expectedSize  = 96
)

// A walker finds an operation's roots and the places to add to. It sums up each fragment once, by its own type
// condition, so that its time does not depend on how often a fragment is spread.
type walker struct {
	op  *Operation
	doc *document
	// schema is empty rather than nil, and schemaless set, if there is none.
	schema     *Schema
	schemaless bool
	defaults   map[string]*value

	fragments map[string]*summary
	fields    map[fieldUse]*summary
	returns   map[*composite][][]string
	lists     map[string]typeLists

	// sets has each field's selection set by the offset of its closing brace.
	sets map[int]typedSet
	// selectedIDs has the id fields that the client selects, likewise.
	selectedIDs map[int][]*ast.Field
}

type typedSet struct {
	selections ast.SelectionSet
	// of is nil if the type is not known.
	of *composite
}

// A summary is what a selection may hold.
type summary struct {
	// types has a bit for each object type, by its index.
	types  big.Int
	policy policy
}

func (s *summary) add(other *summary) {
	s.types.Or(&s.types, &other.types)
	s.policy.restrict(other.policy)
}

type fieldUse struct {
	field *field
	root  bool
}

type typeLists struct{ types, entities []string }

func newWalker(op *Operation, doc *document, schema *Schema) *walker {
	return &walker{
		op: op, doc: doc, schema: cmp.Or(schema, &Schema{}), schemaless: schema == nil,
		defaults:    map[string]*value{},
		fragments:   map[string]*summary{},
		fields:      map[fieldUse]*summary{},
		returns:     map[*composite][][]string{},
		lists:       map[string]typeLists{},
		sets:        map[int]typedSet{},
		selectedIDs: map[int][]*ast.Field{},
	}
}

func (w *walker) hold(bytes int) { w.op.Size += int64(bytes) }

func (w *walker) full() bool { return w.op.Size > maxSize }

func (w *walker) unknown() { w.op.Unknown = !w.schemaless }

func (w *walker) walk(def *ast.OperationDefinition) {
	for _, v := range def.VariableDefinitions {
		if v.DefaultValue != nil {
			w.defaults[v.Variable] = new(w.value("", v.DefaultValue))
		}
	}
	w.top(def.SelectionSet, w.schema.roots[w.op.Kind], map[string]bool{})
}

// condition returns the type that a fragment's selections are of.
func (w *walker) condition(name string, parent *composite) *composite {
	if name == "" {
		return parent
	}
	t := w.schema.byName[name]
	if t == nil {
		w.unknown()
	}
	return t
}

func (w *walker) top(set ast.SelectionSet, parent *composite, spread map[string]bool) {
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			if s.Name != typename && !w.full() {
				w.root(s, parent)
			}
		case *ast.InlineFragment:
			w.top(s.SelectionSet, w.condition(s.TypeCondition, parent), spread)
		case *ast.FragmentSpread:
			if f := w.doc.fragments[s.Name]; !spread[s.Name] {
				spread[s.Name] = true
				w.top(f.SelectionSet, w.condition(f.TypeCondition, nil), spread)
			}
		}
	}
}

func (w *walker) root(f *ast.Field, parent *composite) {
	var sum summary
	w.field(&sum, f, parent, true)
	lists := w.typeLists(&sum.types)
	// The name outlives the document as Operation.Name does.
	r := Root{Field: strings.Clone(f.Name), Types: lists.types, Entities: lists.entities, Hint: sum.policy.hint()}
	if t := parent.under(f.Name); t != nil {
		r.Returns = w.returned(t.nodes())
	}
	for _, arg := range f.Arguments {
		r.arguments = append(r.arguments, w.value(arg.Name, arg.Value))
	}
	w.op.Roots = append(w.op.Roots, r)
	w.op.keys[f.Alias] = rootKey{field: r.Field, augmented: len(f.SelectionSet) > 0 && !introspects(f)}
	w.hold(rootSize)
}

func introspects(f *ast.Field) bool { return f.Name == "__schema" || f.Name == "__type" }

func (w *walker) selections(sum *summary, set ast.SelectionSet, parent *composite) {
	var ids []*ast.Field
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			w.field(sum, s, parent, false)
			if len(s.SelectionSet) == 0 && len(s.Arguments) == 0 && w.op.ids.named(s.Name) {
				ids = append(ids, s)
			}
		case *ast.InlineFragment:
			w.selections(sum, s.SelectionSet, w.condition(s.TypeCondition, parent))
		case *ast.FragmentSpread:
			if w.fragments[s.Name] == nil {
				f := w.doc.fragments[s.Name]
				w.fragments[s.Name] = &summary{}
				w.selections(w.fragments[s.Name], f.SelectionSet, w.condition(f.TypeCondition, nil))
			}
			sum.add(w.fragments[s.Name])
		}
	}
	if ids != nil {
		w.selectedIDs[w.doc.closing(set)] = ids
	}
}

func (w *walker) field(sum *summary, f *ast.Field, parent *composite, root bool) {
	if f.Name == typename {
		return
	}
	if introspects(f) {
		sum.policy.unstated = true
		return
	}
	def := parent.field(f.Name)
	if def == nil || def.returns == nil && len(f.SelectionSet) > 0 {
		w.unknown()
		sum.policy.unstated = true
	} else {
		sum.add(w.definition(parent, def, root))
	}
	if len(f.SelectionSet) > 0 {
		t := parent.under(f.Name)
		w.sets[w.doc.closing(f.SelectionSet)] = typedSet{f.SelectionSet, t}
		w.selections(sum, f.SelectionSet, t)
	}
}

// definition sums up a field without its selection.
func (w *walker) definition(parent *composite, def *field, root bool) *summary {
	use := fieldUse{def, root}
	if sum := w.fields[use]; sum != nil {
		return sum
	}
	sum := &summary{}
	w.fields[use] = sum
	// Apollo goes by the field of the object that it resolves, never by that of an interface.
	for _, t := range parent.possible {
		sum.policy.restrict(cmp.Or(t.field(def.name), def).policy(root))
	}
	if def.returns != nil {
		for _, t := range def.returns.possible {
			sum.types.SetBit(&sum.types, t.index, 1)
		}
	}
	return sum
}

func (w *walker) returned(t *composite) [][]string {
	if _, ok := w.returns[t]; !ok {
		for _, object := range t.possible {
			w.returns[t] = append(w.returns[t], append([]string{object.name}, names(object.supers)...))
			w.hold(stringSize * (3 + len(object.supers)))
		}
	}
	return w.returns[t]
}

func (w *walker) typeLists(objects *big.Int) typeLists {
	key := string(objects.Bytes())
	lists, ok := w.lists[key]
	if ok {
		return lists
	}
	held := make([]bool, len(w.schema.types))
	for i, t := range w.schema.types[:objects.BitLen()] {
		if objects.Bit(i) == 0 {
			continue
		}
		held[i] = true
		for _, super := range t.supers {
			held[super.index] = true
		}
		if len(w.op.ids.fields(t)) > 0 {
			lists.entities = append(lists.entities, t.name)
		}
	}
	for i, t := range w.schema.types {
		if held[i] {
			lists.types = append(lists.types, t.name)
		}
	}
	w.lists[key] = lists
	w.hold(stringSize * (cap(lists.types) + cap(lists.entities)))
	return lists
}
