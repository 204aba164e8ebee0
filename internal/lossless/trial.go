package lossless

import (
	"encoding/json"
	"errors"
	"reflect"
)

// passesTrial sends a made-up value of type t through JSON. A method that
// rejects the value may only be validating it, and would at least not be silent;
// one that changes it, or expects another kind of JSON, fails.
func passesTrial(t reflect.Type) (passes bool) {
	defer func() { passes = recover() != nil || passes }()
	sent, received := reflect.New(t), reflect.New(t)
	makeUp(sent.Elem(), 2)
	data, err := json.Marshal(sent.Interface())
	if err == nil {
		err = json.Unmarshal(data, received.Interface())
	}
	if err != nil {
		_, otherKind := errors.AsType[*json.UnmarshalTypeError](err)
		return !otherKind
	}
	return holds(received.Elem(), sent.Elem())
}

// makeUp fills v down to a depth. It leaves out the parts that have methods of
// their own, which are judged by themselves and may allow only certain values.
func makeUp(v reflect.Value, depth int) {
	part := func(v reflect.Value, depth int) {
		if t := v.Type(); v.CanSet() && !marshalings[0].in.of(t) && !marshalings[1].in.of(t) && !newer[0].in.of(t) {
			makeUp(v, depth)
		}
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString("1234")
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(7)
	case v.CanUint():
		v.SetUint(7)
	case v.CanFloat():
		v.SetFloat(7.5)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			part(field, depth)
		}
	case kind == reflect.Array && v.Len() > 0:
		part(v.Index(0), depth)
	case depth == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		part(v.Elem(), depth-1)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		part(v.Index(0), depth-1)
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		makeUp(key, 0)
		part(value, depth-1)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	}
}

// holds reports whether got has all that was made up in want. What was left out may have been given a default.
func holds(got, want reflect.Value) bool {
	switch kind := want.Kind(); {
	case want.IsZero():
		return true
	case kind == reflect.Pointer:
		return want.Elem().IsZero() || (!got.IsNil() && holds(got.Elem(), want.Elem()))
	case kind == reflect.Struct:
		for i := range want.NumField() {
			if !holds(got.Field(i), want.Field(i)) {
				return false
			}
		}
		return true
	case kind == reflect.Slice, kind == reflect.Array:
		return got.Len() == want.Len() && holds(got.Index(0), want.Index(0))
	case kind == reflect.Map:
		key := want.MapKeys()[0]
		return got.MapIndex(key).IsValid() && holds(got.MapIndex(key), want.MapIndex(key))
	default:
		return got.Equal(want)
	}
}
