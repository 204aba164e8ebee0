package gqldoc

// maxParamDepth is as deep as encoding/json reads inside the body's own object.
const maxParamDepth = 9999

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
	if kind == '"' && opens(body[i:], '"') {
		end = skipString(body, i)
	} else {
		end = skipStrict(body, i, maxParamDepth)
	}
	if end < 0 || body[i] != kind && !isNull(body[i:end]) {
		return -1
	}
	*into = body[i:end:end]
	return skipSpace(body, end)
}
