package larder

import (
	"bytes"
	"encoding"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	goccy "github.com/goccy/go-json"

	"github.com/larder-cache/larder/internal/lossless"
)

// Codec turns values into bytes for a store. Both methods are given a pointer to the value.
//
// Define refuses a value type with parts that reflection cannot reach, such as
// unexported fields. A Codec that knows better, as one for protocol buffers does,
// can judge types itself with a method Check(reflect.Type) error.
type Codec interface {
	Marshal(value any) ([]byte, error)
	Unmarshal(data []byte, value any) error
}

func checkCodec(codec Codec, values reflect.Type) error {
	if own, ok := codec.(interface{ Check(reflect.Type) error }); ok {
		return own.Check(values)
	}
	return lossless.AnyCodec(values)
}

// jsonCodec gives what encoding/json gives. Its name is part of store keys.
type jsonCodec struct{}

func (jsonCodec) Check(t reflect.Type) error { return lossless.JSON(t) }

// Unmarshal is most of the work of a store hit, so it uses goccy's decoder, which is
// several times faster, for the types that the two decode alike.
func (jsonCodec) Unmarshal(data []byte, value any) error {
	if suitsGoccy(reflect.TypeOf(value)) {
		if goccy.Unmarshal(data, value) == nil {
			return nil
		}
		// goccy refuses a little that encoding/json takes, and may have filled part of the value.
		reflect.ValueOf(value).Elem().SetZero()
	}
	return json.Unmarshal(data, value)
}

// goccyVerdicts remembers suitsGoccy by type.
var goccyVerdicts sync.Map

func suitsGoccy(pointer reflect.Type) bool {
	verdict, known := goccyVerdicts.Load(pointer)
	if !known {
		// Bytes are safe alone, where no field can be repeated.
		verdict = pointer == reflect.TypeFor[*[]byte]() || decodesAlike(pointer, map[reflect.Type]bool{})
		goccyVerdicts.Store(pointer, verdict)
	}
	return verdict.(bool)
}

// decodesAlike reports whether t is made only of the kinds of type for which
// the tests show that goccy and encoding/json give the same values.
func decodesAlike(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return true
	}
	seen[t] = true
	if t != reflect.TypeFor[json.Number]() && reflect.PointerTo(t).Implements(reflect.TypeFor[jsonv2.UnmarshalerFrom]()) {
		return false // goccy gives it a decoder with other options
	}
	if readsJSON, readsText := decodingMethods(t); readsJSON || readsText {
		return reflect.PointerTo(t).Implements(jsonUnmarshaler) || !readsJSON && keepsNoText(t)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return decodesAlike(t.Elem(), seen)
	case reflect.Slice:
		// If a field is repeated as null, goccy keeps the bytes that it had.
		return t.Elem().Kind() != reflect.Uint8 && decodesAlike(t.Elem(), seen)
	case reflect.Array:
		return decodesAlike(t.Elem(), seen)
	case reflect.Map:
		// Of a key that has both methods, each decoder may call another.
		readsJSON, _ := decodingMethods(t.Key())
		return !readsJSON && t.Key().Kind() != reflect.Float64 && decodesAlike(t.Key(), seen) && decodesAlike(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if !tagReadAlike(field) || !decodesAlike(field.Type, seen) {
				return false
			}
		}
		return true
	case reflect.Float32:
		return false // goccy rounds twice, by way of a float64
	default:
		return isScalar(t)
	}
}

var (
	jsonUnmarshaler = reflect.TypeFor[json.Unmarshaler]()
	textUnmarshaler = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// decodingMethods counts the UnmarshalJSON that takes a context, which only goccy calls.
func decodingMethods(t reflect.Type) (readsJSON, readsText bool) {
	t = reflect.PointerTo(t)
	return t.Implements(jsonUnmarshaler) || t.Implements(reflect.TypeFor[goccy.UnmarshalerContext]()), t.Implements(textUnmarshaler)
}

// keepsNoText reports whether t's UnmarshalText cannot keep its argument. None
// should, but goccy passes a buffer that it fills next with somebody else's value.
func keepsNoText(t reflect.Type) bool {
	return isScalar(t) || t.Kind() == reflect.Array && isScalar(t.Elem()) ||
		slices.Contains([]string{"math/big", "net", "net/netip"}, t.PkgPath())
}

// plainTag matches the tags that goccy reads as encoding/json does. It ignores a name with any other character, and other options.
var plainTag = regexp.MustCompile(`^[-\pL\p{Nd}!#$%&()*+./:<=>?@\[\]^_{|}~ ]*(,(omitempty|omitzero|string))*,?$`)

// tagReadAlike is also false for the string option on a type with decoding methods, where goccy may ignore it.
func tagReadAlike(field reflect.StructField) bool {
	tag := field.Tag.Get("json")
	if plain := plainTag.MatchString(tag); !plain || !strings.Contains(tag, ",string") {
		return plain
	}
	t := field.Type
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	readsJSON, readsText := decodingMethods(t)
	return !readsJSON && !readsText
}

func isScalar(t reflect.Type) bool {
	return reflect.Bool <= t.Kind() && t.Kind() <= reflect.Float64 || t.Kind() == reflect.String
}

var errNotUTF8 = errors.New("it holds a string that is not UTF-8, which JSON would change; use []byte")

func (c jsonCodec) Marshal(value any) ([]byte, error) { return c.marshalInto(nil, value) }

// HTML is not escaped, since that would change the bytes of a json.RawMessage.
var (
	asEncodingJSON = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))
	onlyUTF8       = jsonv2.JoinOptions(asEncodingJSON, jsontext.AllowInvalidUTF8(false))
)

// marshalInto is Marshal, using the memory of room if that is large enough.
func (jsonCodec) marshalInto(room []byte, value any) ([]byte, error) {
	out := bytes.NewBuffer(room[:0])
	err := jsonv2.MarshalWrite(out, value, onlyUTF8)
	if err == nil {
		return out.Bytes(), nil
	}
	// The error of that cause is not exported.
	if jsonv2.MarshalWrite(io.Discard, value, asEncodingJSON) == nil {
		return nil, errNotUTF8
	}
	return nil, err
}
