package graphql

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"unsafe"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/gqldoc"
	"github.com/larder-cache/larder/internal/keys"
)

// params are those of one request. Reading them allocates nothing once their room has grown, so a hit does not.
type params struct {
	// document and name are JSON strings if quoted is set.
	document, name []byte
	quoted         bool
	// variables is as it came. extensions is canonical, and without the persisted query's hash.
	variables, extensions []byte
	hash                  []byte
	// others is the URL's query, without GraphQL's parameters.
	others []byte

	// These are room for what was decoded, for the canonical variables, and for the text of a key.
	decoded, canonical, key []byte
}

func borrow(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

var errBadHash = errors.New("a persisted query must have version 1, and the SHA-256 of its document")

// read takes the parameters from a GET's query, or from a POST's body.
func (p *params) read(method, query string, body []byte) (err error) {
	*p = params{others: p.others[:0], decoded: p.decoded[:0], canonical: p.canonical[:0], key: p.key}
	if err := p.readQuery(query, method == http.MethodPost); err != nil {
		return err
	}
	if p.quoted = method == http.MethodPost; p.quoted {
		var raw gqldoc.Params
		if raw, err = gqldoc.ParseParams(body); err != nil {
			return err
		}
		p.document, p.name, p.variables, p.extensions = raw.Query, raw.OperationName, raw.Variables, raw.Extensions
	}
	if p.canonical, err = gqldoc.AppendCanonical(p.canonical, p.variables); err != nil {
		return err
	}
	start := len(p.decoded)
	if p.decoded, err = gqldoc.AppendCanonical(p.decoded, p.extensions); err != nil {
		return err
	}
	if err := p.takeHash(p.decoded[start:]); err != nil {
		return err
	}
	if p.hash != nil && string(p.document) == `""` {
		p.document = nil
	}
	if p.document == nil && p.hash == nil {
		return gqldoc.ErrMalformed
	}
	return nil
}

func (p *params) readQuery(query string, posted bool) error {
	for parameter := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(parameter, "=")
		var into *[]byte
		switch name {
		case "query":
			into = &p.document
		case "variables":
			into = &p.variables
		case "extensions":
			into = &p.extensions
		case "operationName":
			if !posted { // clients put it in a POST's URL for their logs
				into = &p.name
			}
		}
		switch {
		case parameter == "" || (into != nil && value == ""):
		case strings.ContainsAny(name, "%;") || (into != nil && (posted || *into != nil)):
			return gqldoc.ErrMalformed // servers differ on what it means
		case into != nil:
			start, ok := len(p.decoded), false
			if p.decoded, ok = appendUnescaped(p.decoded, value); !ok {
				return gqldoc.ErrMalformed
			}
			if *into = p.decoded[start:]; string(*into) == "null" && into != &p.document && into != &p.name {
				*into = nil
			}
		case len(p.others) > 0:
			p.others = append(append(p.others, '&'), parameter...)
		default:
			p.others = append(p.others, parameter...)
		}
	}
	return nil
}

// appendUnescaped is url.QueryUnescape without a string of its own.
func appendUnescaped(dst []byte, text string) (_ []byte, ok bool) {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '+':
			dst = append(dst, ' ')
		case c != '%':
			dst = append(dst, c)
		case i+2 >= len(text):
			return dst, false
		default:
			var decoded [1]byte
			if _, err := hex.Decode(decoded[:], []byte{text[i+1], text[i+2]}); err != nil {
				return dst, false
			}
			dst, i = append(dst, decoded[0]), i+2
		}
	}
	return dst, true
}

// The canonical text of a persisted query's member, around its hash.
const (
	persistedName = `"persistedQuery":`
	beforeHash    = persistedName + `{"sha256Hash":"`
	hashLength    = 64
	afterHash     = `","version":1}`
)

// takeHash sets the extensions, and moves a persisted query's hash out of them.
func (p *params) takeHash(extensions []byte) error {
	p.extensions = extensions
	at := gqldoc.IndexMember(extensions, persistedName)
	if at < 0 || bytes.HasPrefix(extensions[at+len(persistedName):], []byte("null")) {
		return nil
	}
	rest, ok := bytes.CutPrefix(extensions[at:], []byte(beforeHash))
	if !ok || len(rest) < hashLength || !bytes.HasPrefix(rest[hashLength:], []byte(afterHash)) {
		return errBadHash
	}
	p.hash, rest = rest[:hashLength], rest[hashLength+len(afterHash):]
	before := extensions[:at]
	if rest, ok = bytes.CutPrefix(rest, []byte(",")); !ok {
		before = bytes.TrimSuffix(before, []byte(","))
	}
	start := len(p.decoded)
	p.decoded = append(append(p.decoded, before...), rest...)
	if p.extensions = p.decoded[start:]; string(p.extensions) == "{}" {
		p.extensions = nil
	}
	return nil
}

// planKey returns the key of the request's plan, which is good until the next key is made. It has the
// document as it came, so that a repeated one is neither decoded nor parsed.
func (p *params) planKey(g *core, k *knowledge) engine.Key {
	form, text := byte('t'), p.document
	if p.document == nil {
		form, text = 'h', p.hash
	}
	if p.quoted {
		form -= 'a' - 'A'
	}
	p.key = append(appendPart(append(append(p.key[:0], k.id...), form), p.name), text...)
	return engine.Key{Space: g.plans, ID: borrow(p.key)}
}

func appendPart[T string | []byte](dst []byte, part T) []byte {
	n := len(part)
	return append(append(dst, byte(n>>24), byte(n>>16), byte(n>>8), byte(n)), part...)
}

// knownPlan returns the plan that an earlier request has left, or nil.
func (g *core) knownPlan(p *params, k *knowledge) *plan {
	var entry *engine.Entry
	if key := p.planKey(g, k); g.glancing {
		entry = g.engine.GlanceAtMemory(key).Entry
	} else {
		entry = g.engine.Lookup(key)
	}
	if entry != nil {
		return entry.Value.(*plan)
	}
	return nil
}

// appendAnswerKey appends a hash of all that an answer depends on, but for the request's header.
func (p *params) appendAnswerKey(dst []byte, plan *plan, path string) []byte {
	p.key = append(append(p.key[:0], plan.knowledge.id...), plan.Hash[:]...)
	p.key = appendPart(appendPart(appendPart(appendPart(p.key, path), p.others), p.extensions), p.canonical)
	return keys.AppendHash(dst, borrow(p.key))
}

// text decodes the document or the name.
func (p *params) text(raw []byte) (text string, err error) {
	if !p.quoted || raw == nil {
		text = string(raw)
	} else if json.Unmarshal(raw, &text) != nil {
		return "", gqldoc.ErrMalformed
	}
	// Invalid Unicode, which the decoder replaces, is not what the origin would have been sent.
	if strings.ContainsRune(text, '\uFFFD') && (!bytes.Contains(raw, []byte("\uFFFD")) || strings.ToValidUTF8(string(raw), "") != string(raw)) {
		return "", gqldoc.ErrMalformed
	}
	return text, nil
}

// appendRequest appends the body of a POST.
func appendRequest(dst []byte, document, operationName string, variables, extensions []byte) []byte {
	quoted, _ := json.Marshal(document) // a string always can be
	dst = append(append(dst, `{"query":`...), quoted...)
	if operationName != "" {
		quoted, _ = json.Marshal(operationName)
		dst = append(append(dst, `,"operationName":`...), quoted...)
	}
	if len(variables) > 0 {
		dst = append(append(dst, `,"variables":`...), variables...)
	}
	if len(extensions) > 0 {
		dst = append(append(dst, `,"extensions":`...), extensions...)
	}
	return append(dst, '}')
}
