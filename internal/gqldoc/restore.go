package gqldoc

import (
	"bytes"
	"strconv"
)

// restore undoes what the additions did to a valid response outside its data, and reports whether they caused an error.
func (o *Operation) restore(body []byte) (restored []byte, disturbed bool) {
	start, end := skipSpace(body, 0), bytes.LastIndexByte(body, '}')+1
	e := editor{in: body}
	e.replace(start, end, rewrite(body[start:end], func(it item) []byte {
		switch {
		case it.name == "data":
			return it.value
		case it.name == "errors" && opens(it.value, '['):
			it.value, disturbed = o.restoreErrors(it.value)
		default:
			it.value = o.dropTraces(it.value, 0)
		}
		return o.aliases.reveal(it.value)
	}))
	return e.result(), disturbed
}

// restoreErrors drops the errors that the additions caused, unless that would leave a failure without a reason.
func (o *Operation) restoreErrors(list []byte) (restored []byte, disturbed bool) {
	others := false
	theirs := rewrite(list, func(it item) []byte {
		e, ours := o.restoreError(it.value)
		if ours {
			disturbed = true
			return nil
		}
		others = true
		return e
	})
	if others {
		return theirs, disturbed
	}
	return rewrite(list, func(it item) []byte {
		e, _ := o.restoreError(it.value)
		return e
	}), disturbed
}

func (o *Operation) restoreError(e []byte) (restored []byte, ours bool) {
	if !opens(e, '{') {
		return e, o.aliases.within(e)
	}
	return rewrite(e, func(it item) []byte {
		switch it.name {
		case "message":
			ours = ours || o.aliases.within(it.value)
		case "path":
			if !o.addedAt(it.value) {
				break
			}
			ours = true
			return rewrite(it.value, func(step item) []byte {
				if last := skipSpace(it.value, step.end) == len(it.value)-1; last || o.aliases.within(step.value) {
					return nil
				}
				return step.value
			})
		case "locations":
			return rewrite(it.value, func(location item) []byte {
				moved, inside := o.restoreLocation(location.value)
				ours = ours || inside
				return moved
			})
		}
		return it.value
	}), ours
}

func (o *Operation) restoreLocation(location []byte) (restored []byte, inside bool) {
	// Lines count from 1, so one that is not a number matches no insertion.
	line, _ := strconv.Atoi(string(member(location, "line")))
	return rewrite(location, func(it item) []byte {
		column, err := strconv.Atoi(string(it.value))
		if it.name != "column" || err != nil {
			return it.value
		}
		column, inside = clientColumn(o.insertions, line, column)
		return strconv.AppendInt(nil, int64(column), 10)
	}), inside
}

// dropTraces removes what extensions such as tracing and cacheControl say of added fields, which they name by path.
func (o *Operation) dropTraces(value []byte, depth int) []byte {
	if depth > maxJSONDepth || !o.mentions(value) {
		return value
	}
	return rewrite(value, func(it item) []byte {
		if o.addedAtDotted([]byte(it.name)) || opens(value, '[') && o.addedAt(member(it.value, "path")) {
			return nil
		}
		return o.dropTraces(it.value, depth+1)
	})
}
