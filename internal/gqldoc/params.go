package gqldoc

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxJSONDepth bounds sorting, which moves a value once for each object around it.
	maxJSONDepth = 128
	// maxParamDepth is as deep as encoding/json reads inside the body's own object.
	maxParamDepth = 9999
)

// Params are the parameters of a request, each as raw JSON that points into the body. One that is absent or null is nil.
type Params struct{ Query, OperationName, Variables, Extensions []byte }

// ParseParams reads a JSON body without allocating. It returns ErrMalformed unless that is valid JSON and one
// object, with no member but the four, each spelt plainly, given once and of its right type.
//
// What is between the quotes of Query and of OperationName is not validated: decode it before trusting it.
func ParseParams(body []byte) (Params, error) {
	var p Params
	i := skipSpace(body, 0)
	if !opens(body[i:], '{') {
		return Params{}, ErrMalformed
	}
	i = skipSpace(body, i+1)
	for more := !opens(body[i:], '}'); more; {
		if i = p.readMember(body, i); i < 0 {
			return Params{}, ErrMalformed
		}
		if more = opens(body[i:], ','); more {
			i = skipSpace(body, i+1)
		}
	}
	if !opens(body[i:], '}') || skipSpace(body, i+1) != len(body) {
		return Params{}, ErrMalformed
	}
	// A null has stayed until now so that a member which repeats it is noticed.
	for _, value := range [...]*[]byte{&p.Query, &p.OperationName, &p.Variables, &p.Extensions} {
		if isNull(*value) {
			*value = nil
		}
	}
	return p, nil
}

// readMember reads the member at i, and returns where the next token is, or -1.
func (p *Params) readMember(body []byte, i int) int {
	if !opens(body[i:], '"') {
		return -1
	}
	end := skipString(body, i)
	if end < 0 {
		return -1
	}
	var into *[]byte
	var kind byte
	switch string(body[i:end]) {
	case `"query"`:
		into, kind = &p.Query, '"'
	case `"operationName"`:
		into, kind = &p.OperationName, '"'
	case `"variables"`:
		into, kind = &p.Variables, '{'
	case `"extensions"`:
		into, kind = &p.Extensions, '{'
	default:
		return -1
	}
	i = skipSpace(body, end)
	if *into != nil || !opens(body[i:], ':') {
		return -1
	}
	i = skipSpace(body, i+1)
	end, depth := skipValue(body, i)
	if end < 0 || depth > maxParamDepth {
		return -1
	}
	value := body[i:end:end]
	valid := isNull(value) || opens(value, kind) && (kind == '"' || jsontext.Value(value).IsValid())
	if !valid {
		return -1
	}
	*into = value
	return skipSpace(body, end)
}

var sortMembers = []jsontext.Options{jsontext.ReorderRawObjects(true)}

// AppendCanonical appends a JSON object in a form that two spellings of it share: members sorted, strings
// escaped one way, numbers as they are. Nil, null and {} append nothing. It does not allocate for usual input.
// Invalid JSON, a repeated member or invalid Unicode is ErrMalformed, and too deep a nesting a *LimitError.
func AppendCanonical(dst, object []byte) ([]byte, error) {
	if len(object) == 0 {
		return dst, nil
	}
	if object = bytes.Trim(object, " \t\r\n"); isNull(object) {
		return dst, nil
	}
	if !opens(object, '{') {
		return dst, ErrMalformed
	}
	if _, depth := skipValue(object, 0); depth > maxJSONDepth {
		return dst, limitf("a JSON value is nested more than %d deep", maxJSONDepth)
	}
	out, err := jsontext.AppendFormat(dst, object, sortMembers...)
	if err != nil {
		return dst, ErrMalformed
	}
	if len(out)-len(dst) == len("{}") {
		return dst, nil
	}
	return out, nil
}
