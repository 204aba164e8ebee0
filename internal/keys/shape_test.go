package keys

import (
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"testing"
	"time"
)

func TestShapeFollowsStructureAlone(t *testing.T) {
	type (
		Point    struct{ X int }
		Position struct{ X int }
		link     struct {
			Label string
			Next  *link
		}
		// The same chain, with its first link spelt out.
		head struct {
			Label string
			Next  *link
		}
		short struct {
			Label string
			Next  *struct{ Label string }
		}
		outer    struct{ In *struct{ In, Out *outer } }
		inner    struct{ In, Out *inner }
		toInner  struct{ In *inner }
		describe interface{ String() string }
	)
	groups := [][]any{
		{""}, {0}, {int64(0), time.Duration(0)}, {uint(0)}, {0.0}, {new(int)}, {new(*int)}, {[]int{}}, {[]string{}, []name{}},
		{[1]int{}}, {[2]int{}}, {map[string]int{}}, {map[int]string{}}, {map[int]int{}}, {tree{}},
		{time.Time{}, day{}}, {netip.Addr{}}, {big.Int{}},
		{new(any)}, {new(fmt.Stringer), new(describe)},
		{struct{}{}}, {Point{}, Position{}}, {struct{ Y int }{}}, {struct{ x int }{}}, {struct{ X int32 }{}},
		{struct{ X, Y int }{}}, {struct{ Y, X int }{}},
		{struct {
			X int `json:"x"`
		}{}},
		{struct{ Point }{}}, {struct{ Point Point }{}},
		{struct{ A, B Point }{}, struct {
			A Point
			B Position
		}{}},
		{struct{ A, B []Point }{}}, {struct{ A, B []struct{ X int8 } }{}},
		{chain{}, link{}, head{}}, {short{}}, {outer{}}, {toInner{}},
	}
	seen := map[string]int{}
	for i, group := range groups {
		shape := Shape(reflect.TypeOf(group[0]))
		if other, ok := seen[shape]; ok {
			t.Errorf("%T and %T have the shape %s", group[0], groups[other][0], shape)
		}
		seen[shape] = i
		for _, v := range group[1:] {
			if other := Shape(reflect.TypeOf(v)); other != shape {
				t.Errorf("%T is %s, but %T is %s", group[0], shape, v, other)
			}
		}
	}
}

// A change here makes every stored entry a miss.
func TestShapeIsStable(t *testing.T) {
	got := Shape(reflect.TypeFor[struct {
		At    time.Time `json:"at"`
		Chain *chain
	}]())
	if want := `(struct At false "json:\"at\"" Chain false ""(time.Time)(ptr(struct Label false "" Next false ""(string)(#2))))`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
