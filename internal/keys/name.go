package keys

import (
	"crypto/rand"
	"fmt"
	"reflect"
	"strings"
	"sync"
)

var (
	names  sync.Map // reflect.Type to string
	owners sync.Map // qualified name to the first reflect.Type that had it
)

// nameOf returns the escaped text that tells t from every other type in an interface.
func nameOf(t reflect.Type) string {
	if known, ok := names.Load(t); ok {
		return known.(string)
	}
	name := qualified(t)
	// Types declared in two functions of a package can have one name. A count
	// would not do, as another process may meet them in another order.
	if owner, _ := owners.LoadOrStore(name, t); owner != t {
		name += "#" + rand.Text()
	}
	known, _ := names.LoadOrStore(t, string(appendEscaped(nil, name)))
	return known.(string)
}

// qualified is t.String with the whole path of each package.
func qualified(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t.PkgPath() != "":
		return t.PkgPath() + "." + t.Name()
	case kind == reflect.Pointer:
		return "*" + qualified(t.Elem())
	case kind == reflect.Slice:
		return "[]" + qualified(t.Elem())
	case kind == reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), qualified(t.Elem()))
	case kind == reflect.Map:
		return fmt.Sprintf("map[%s]%s", qualified(t.Key()), qualified(t.Elem()))
	case kind == reflect.Struct:
		var fields []string
		for field := range t.Fields() {
			fields = append(fields, strings.TrimSpace(field.Name+" "+qualified(field.Type)+" "+string(field.Tag)))
		}
		return "struct(" + strings.Join(fields, "; ") + ")"
	default:
		return t.String()
	}
}
