package keys

import (
	"math/big"
	"net/netip"
	"reflect"
	"strconv"
	"time"
)

// A standard is a type of the standard library whose fields make a poor key:
// they can differ between equal values, or from one Go release to the next.
type standard struct {
	typ    reflect.Type
	encode encoder
}

var standards = []standard{
	standardOf(appendTime),
	standardOf(appendLocation),
	standardOf(func(dst []byte, addr *netip.Addr) []byte {
		var text [64]byte
		return appendEscaped(dst, borrow(addr.AppendTo(text[:0])))
	}),
	standardOf(func(dst []byte, n *big.Int) []byte { return n.Append(dst, 10) }),
	standardOf(func(dst []byte, r *big.Rat) []byte { return append(dst, r.RatString()...) }),
}

func standardOf[T any](write func([]byte, *T) []byte) standard {
	return standard{reflect.TypeFor[T](), func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
		return write(dst, at[T](v)), nil
	}}
}

// standardFor also finds a type that is declared as one, such as "type Day time.Time".
func standardFor(t reflect.Type) *standard {
	for i := range standards {
		if t.Kind() == reflect.Struct && t.ConvertibleTo(standards[i].typ) {
			return &standards[i]
		}
	}
	return nil
}

// at returns the address of v, whose type has the same layout as T.
func at[T any](v reflect.Value) *T { return (*T)(v.Addr().UnsafePointer()) }

// appendTime keeps the zone, since a loader may ask which day it is there.
func appendTime(dst []byte, t *time.Time) []byte {
	layout := time.RFC3339Nano
	if _, offset := t.Zone(); offset%60 != 0 {
		layout += ":00" // or the offset would lose its seconds
	}
	dst = t.AppendFormat(dst, layout)
	if zone := t.Location(); zone != time.UTC {
		dst = appendEscaped(append(dst, '@'), zone.String())
	}
	return dst
}

// appendLocation adds an offset to the name, because fixed zones may share a name or have none.
func appendLocation(dst []byte, zone *time.Location) []byte {
	_, offset := time.Unix(0, 0).In(zone).Zone()
	return strconv.AppendInt(append(appendEscaped(dst, zone.String()), '@'), int64(offset), 10)
}
