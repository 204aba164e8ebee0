package larder

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"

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

type jsonCodec struct{}

func (jsonCodec) Check(t reflect.Type) error { return lossless.JSON(t) }

func (jsonCodec) Unmarshal(data []byte, value any) error { return json.Unmarshal(data, value) }

var errNotUTF8 = errors.New("it holds a string that is not UTF-8, which JSON would change; use []byte")

func (jsonCodec) Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // which would change the bytes of a json.RawMessage
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	// The encoder writes this escape only for bytes that it has replaced. Escaped
	// backslashes are taken out so that the text of such an escape is not mistaken for one.
	data, replaced := out.Bytes(), []byte(`\ufffd`)
	if bytes.Contains(data, replaced) && bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), nil), replaced) {
		return nil, errNotUTF8
	}
	return data[:len(data)-len("\n")], nil
}
