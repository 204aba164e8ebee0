package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

const maxBody = 4 << 20

// fields are where the members of a request's object go.
type fields map[json.Token]any

// read answers the request itself, and returns false, unless its body is an object with only these fields.
func (f fields) read(w http.ResponseWriter, r *http.Request, example string) bool {
	err := f.decode(json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, "the body is larger than 4 MiB; send it in several requests")
	} else if err != nil {
		refuse(w, http.StatusBadRequest, "the body must be one JSON object such as "+example+": "+err.Error())
	}
	return err == nil
}

// decode goes field by field. One that is misspelt, or replaced by a second of
// its name, would otherwise be a success that does less than was asked.
func (f fields) decode(decoder *json.Decoder) error {
	if start, err := decoder.Token(); start != json.Delim('{') {
		return cmp.Or(err, errors.New("it is not an object"))
	}
	for {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		if name == json.Delim('}') {
			break
		}
		field, known := f[name]
		if !known {
			return fmt.Errorf("unknown field %q", name)
		}
		if field == nil {
			return fmt.Errorf("%q is given twice", name)
		}
		if err := decoder.Decode(field); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		f[name] = nil
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("more follows the object"))
	}
	return nil
}
