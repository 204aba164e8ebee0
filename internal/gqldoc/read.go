package gqldoc

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"slices"
)

// An Entity is an object in an answer.
type Entity struct {
	// Root is the name of the root field that it is under.
	Root string
	// ID is empty if the type has no id field, if that is null or, without a schema, if none was selected.
	Type, ID string
}

// An Answer is a response's body, read.
type Answer struct {
	// Body is what the origin would have answered to the client's own document.
	// It is the very slice that was read if nothing had to change.
	Body []byte
	// Entities has each once.
	Entities []Entity
	// Executed is set if it has a data member, even a null one. HasData is set if that is an object.
	Executed, HasData, HasErrors bool
	// Plain is set if it answers the client's own document, so that it shows no entities.
	Plain bool
	// Disturbed is set if an error is about something that Augmented added.
	Disturbed bool
	// Hint is what extensions.cacheControl says.
	Hint Hint
}

// Read reads the answer to Augmented. It returns ErrMalformed if the body is not one JSON object.
//
// It also reads an answer to the client's own document, but can only tell that from an object that lacks an addition.
// Without one, it would move the locations of errors: use ReadPlain where it is known what was sent.
func (o *Operation) Read(body []byte) (Answer, error) { return o.read(body, false) }

// ReadPlain reads the answer to the client's own document, which it leaves as it is and in which it finds no entities.
func (o *Operation) ReadPlain(body []byte) (Answer, error) { return o.read(body, true) }

func (o *Operation) read(body []byte, plain bool) (Answer, error) {
	r := reader{
		op: o,
		in: body,
		// A decoder reads a bytes.Buffer in place. What a client may make of odd names and strings is its own affair.
		dec:   jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)),
		seen:  map[Entity]struct{}{},
		types: map[string]*objectType{},
	}
	if !plain {
		r.top = o.top
	}
	if r.dec.PeekKind() != '{' {
		return Answer{}, ErrMalformed
	}
	r.object(inResponse, nil)
	if _, err := r.dec.ReadToken(); r.failed || !errors.Is(err, io.EOF) {
		return Answer{}, ErrMalformed
	}
	r.Body = r.result()
	if r.extensions != nil {
		r.Hint = o.extensionHint(r.extensions, r.rootKeys)
	}
	if r.Plain = plain || r.bare && !r.stripped && !o.aliases.within(body); r.Plain {
		r.Entities = nil
	} else if len(o.insertions) > 0 && (r.HasErrors || r.traced) {
		r.Body, r.Disturbed = o.restore(r.Body)
	}
	return r.Answer, nil
}

type reader struct {
	Answer
	editor
	op     *Operation
	top    *position
	dec    *jsontext.Decoder
	failed bool

	root       rootKey
	rootKeys   []string
	extensions []byte
	// bare is set if an object lacks what was added to it, stripped if one has it, and traced if an addition may be named
	// outside data and errors.
	bare, stripped, traced bool

	// ids is a stack of those of the objects that are open.
	ids   []foundID
	seen  map[Entity]struct{}
	types map[string]*objectType
	// latest saves a look-up for each item of a list.
	latest *objectType
}

type foundID struct {
	field string
	value []byte
}

type objectType struct {
	name          string
	quoted        []byte
	ids, expected []string
}

// A level says what an object's members are.
type level uint8

const (
	inResponse level = iota
	inData
	inRoot
	inField
)

func (r *reader) offset() int { return int(r.dec.InputOffset()) }

// raw returns the next value as a part of the body.
func (r *reader) raw() []byte {
	value, err := r.dec.ReadValue()
	r.failed = r.failed || err != nil
	return r.in[r.offset()-len(value) : r.offset()]
}

func (r *reader) bracket() {
	_, err := r.dec.ReadToken()
	r.failed = r.failed || err != nil
}

func (r *reader) value(at level, p *position) {
	switch r.dec.PeekKind() {
	case '{':
		r.object(at, p)
	case '[':
		for r.bracket(); !r.failed && r.dec.PeekKind() != ']'; {
			r.value(at, p)
		}
		r.bracket()
	default:
		r.raw()
	}
}

func (r *reader) object(at level, p *position) {
	r.bracket()
	s := sieve{editor: &r.editor, inside: r.offset()}
	var typeName []byte
	outer := len(r.ids)
	for !r.failed && r.dec.PeekKind() != '}' {
		name := r.raw()
		if r.failed {
			return
		}
		start := r.offset() - len(name)
		member := p.slot(unquoteBytes(name))
		if name[1] == r.op.aliases.prefix[0] {
			if field, _, ok := r.op.aliases.cut(name[1:]); ok {
				member = slot{key: field, identifies: true, added: true}
			}
		}
		if !member.added {
			s.keep(start)
		}
		switch {
		case member.added || member.identifies && at != inData:
			if value := r.raw(); member.key == typename {
				typeName = value
			} else {
				r.ids = append(r.ids, foundID{member.key, value})
			}
		case at == inResponse:
			r.responseMember(unquote(name))
		case at == inData:
			r.rootMember(unquote(name), member.under)
		default:
			r.value(inField, member.under)
		}
		if member.added {
			s.drop(start, r.offset())
			r.stripped = true
		} else {
			s.kept(r.offset())
		}
	}
	if r.bracket(); r.failed {
		return
	}
	s.finish(r.offset() - 1)
	if opens(typeName, '"') {
		r.collect(typeName, r.ids[outer:])
	} else if at == inRoot && r.root.augmented || at == inField && p != nil {
		r.bare = true
	}
	r.ids = r.ids[:outer]
}

func (r *reader) responseMember(name string) {
	if name == "data" {
		r.Executed, r.HasData = true, r.dec.PeekKind() == '{'
		r.value(inData, r.top)
		return
	}
	value := r.raw()
	switch name {
	case "errors":
		none := isNull(value) || opens(value, '[') && skipSpace(value, 1) == len(value)-1
		r.HasErrors = r.HasErrors || !none
		return
	case "extensions":
		r.extensions = value
	}
	r.traced = r.traced || r.op.mentions(value)
}

func (r *reader) rootMember(key string, p *position) {
	var ok bool
	if r.root, ok = r.op.keys[key]; ok {
		r.rootKeys = append(r.rootKeys, key)
	}
	r.value(inRoot, p)
}

func (r *reader) objectType(quoted []byte) *objectType {
	if r.latest != nil && bytes.Equal(r.latest.quoted, quoted) {
		return r.latest
	}
	if r.latest = r.types[string(quoted)]; r.latest == nil {
		name := unquote(quoted)
		r.latest = &objectType{name: name, quoted: quoted, ids: r.op.ids.of(name), expected: r.op.expected[name]}
		r.types[string(quoted)] = r.latest
	}
	return r.latest
}

func (r *reader) collect(quotedType []byte, ids []foundID) {
	t := r.objectType(quotedType)
	for _, field := range t.expected {
		r.bare = r.bare || !slices.ContainsFunc(ids, func(id foundID) bool { return id.field == field })
	}
	identified := false
	for _, id := range ids {
		// A field that was selected for other types, through an interface or without a schema, may be no id of this one.
		if !slices.Contains(t.ids, id.field) {
			continue
		}
		if text, ok := scalarText(id.value); ok {
			r.add(Entity{r.root.field, t.name, text})
			identified = true
		}
	}
	if !identified {
		r.add(Entity{Root: r.root.field, Type: t.name})
	}
}

func (r *reader) add(e Entity) {
	// The length tells whether it is new, which saves hashing it twice.
	if r.seen[e] = struct{}{}; len(r.seen) > len(r.Entities) {
		r.Entities = append(r.Entities, e)
	}
}
