package gqldoc

import (
	"cmp"
	"strings"
)

// Options say how documents are analysed.
type Options struct {
	// Schema may be nil.
	Schema *Schema
	// IDFields are the fields that identify an object, each a name such as "id" or one type's such as
	// "Product.sku". Every one that a type has counts, and a type's own replace the plain names.
	IDFields []string
	// MaxTokens counts comments too, and zero is no limit. MaxDepth counts selection sets, fragments, and
	// the lists and objects of values and types. It is 1,000 at most, and if it is zero.
	MaxTokens, MaxDepth int
}

// An Operation never changes, and is safe to share.
type Operation struct {
	Kind Kind
	// Name is the one in the document.
	Name string
	// Hash is the same for two requests if their documents differ only in white space, commas, comments, and the
	// order of definitions and of arguments.
	Hash [32]byte
	// Incremental is set if it has @defer, @stream or @live.
	Incremental bool
	// Unknown is set if it has a field or a type that the schema does not, so that Roots may be incomplete.
	Unknown bool
	// Roots are the fields at its top, through fragments and whatever their directives, but for __typename.
	Roots []Root
	// Augmented is the document with what is needed to see each object's type and ids.
	Augmented string
	// Size is about how much memory it holds.
	Size int64

	// keys has the roots by the names that they have in an answer.
	keys       map[string]rootKey
	ids        idFields
	aliases    aliases
	insertions []insertion
	// top is the position of the data. It is nil if all additions are aliased for want of positions.
	top *position
	// unaliased has the fields that are added under their own names, and expected the added id fields by type.
	unaliased []string
	expected  map[string][]string
}

type rootKey struct {
	field string
	// augmented is set if its objects have a __typename, added or not.
	augmented bool
}

// A Root is a field at the top of an operation. Without a schema it has only its name and arguments.
// Its slices are shared with other roots.
type Root struct {
	Field string
	// Returns has, for each object type that the field may return, its name and then those of the interfaces and
	// unions that it belongs to. A Relay connection stands for its nodes.
	Returns [][]string
	// Types are those of every object that its selection may hold, however deep, with their interfaces and unions.
	Types []string
	// Entities are the object types among them that have an id field.
	Entities []string
	// Hint is what @cacheControl in the schema says of it and its whole selection, by Apollo's rules.
	Hint Hint

	arguments []value
}

// maxSize bounds what an analysis adds to a document, which on a large schema could be a thousand times its length.
const maxSize = 8 << 20

// Analyse returns the operation that a request selects. It returns ErrMalformed if the document does not parse,
// selects none, or has a fragment that is missing, repeated or on a cycle, and a *LimitError if it is too large.
func Analyse(document, operationName string, options *Options) (*Operation, error) {
	options = cmp.Or(options, &Options{})
	d, err := parseDocument(document, options)
	if err != nil {
		return nil, err
	}
	def, err := d.operation(operationName)
	if err != nil {
		return nil, err
	}
	extent, err := d.measure(def.SelectionSet, def.Directives, 0)
	if err != nil {
		return nil, err
	}
	o := &Operation{
		Kind: kinds[def.Operation],
		// A name is kept in statistics, where it must not hold on to the whole document.
		Name:        strings.Clone(def.Name),
		Hash:        d.hash(def),
		Incremental: extent.incremental,
		Augmented:   document,
		keys:        map[string]rootKey{},
		expected:    map[string][]string{},
		ids:         newIDFields(options.IDFields),
	}
	o.aliases = newAliases(o.Hash, document)
	w := newWalker(o, d, options.Schema)
	w.walk(def)
	if o.Kind != Subscription && !o.Incremental {
		w.augment(def)
	}
	if w.full() {
		return nil, limitf("the operation takes more than %d bytes to analyse", maxSize)
	}
	o.Size += 1024 + int64(len(document))
	return o, nil
}
