package deep

import (
	"container/list"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"
	"unique"
)

type intPointer *int

type everything struct {
	Items   []item
	byName  map[string]*item
	arrays  [2][]int
	held    any
	named   intPointer
	twice   **int
	inMap   map[int]boxed
	raw     json.RawMessage
	address *url.URL
	number  big.Int
}

func newEverything() everything {
	one := func(int) item { return item{Labels: []string{"a"}, Owner: &owner{}, body: []byte{1}} }
	v := everything{
		Items: listOf(2, one), byName: map[string]*item{"a": new(one(0)), "nil": nil}, arrays: [2][]int{{1}, {2}},
		held:  []any{nil, 1, boxed{boxed{[]int{1}}}, [1]*int{new(1)}, intPointer(new(1)), map[string]any{"a": []any{new(1)}}},
		named: new(1), twice: new(new(1)), inMap: map[int]boxed{1: {new(1)}, 2: {[]int{2}}}, raw: json.RawMessage(`{}`),
		address: &url.URL{Host: "example.com", User: url.UserPassword("a", "b")},
	}
	v.number.Lsh(big.NewInt(1), 100)
	return v
}

// scribble changes everything that can be changed through v.
func scribble(v reflect.Value) {
	switch v = unrestricted(addressable(v)); v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			scribble(v.Elem())
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			scribble(field)
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			scribble(v.Index(i))
		}
	case reflect.Map:
		for _, value := range v.Seq2() {
			scribble(value)
		}
		v.Clear()
	default:
	}
	v.SetZero()
}

func TestCopySharesNothingMutable(t *testing.T) {
	original := newEverything()
	copied := Copy(original)
	if !reflect.DeepEqual(copied, original) {
		t.Fatalf("got %+v, want %+v", copied, original)
	}
	scribble(reflect.ValueOf(copied))
	if !reflect.DeepEqual(original, newEverything()) || reflect.DeepEqual(copied, original) {
		t.Errorf("after changing the copy, the original is %+v", original)
	}
}

func TestCopyKeepsNilAndEmpty(t *testing.T) {
	for _, v := range []any{nil, []int(nil), []int{}, []*int{}, map[int]int(nil), map[int]int{}, (*int)(nil), new([]int), &struct{}{}, []struct{}{{}}} {
		if got := Copy(v); !reflect.DeepEqual(got, v) {
			t.Errorf("%#v became %#v", v, got)
		}
	}
	spare := make([]int, 0, 1)
	if _ = append(Copy(spare), 1); spare[:1][0] != 0 {
		t.Error("appending to the copy wrote into the original")
	}
}

func TestCopyKeepsIdentities(t *testing.T) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for _, v := range []any{
		time.Now(), time.Now().In(time.FixedZone("CET", 3600)), time.Local, timer, netip.MustParseAddr("fe80::1%eth0"),
		netip.MustParsePrefix("192.0.2.0/24"), unique.Make("a"), io.EOF, fmt.Errorf("wrapped: %w", io.EOF), reflect.TypeFor[item](), make(chan int),
	} {
		if got := Copy(boxed{v}); got.next != v {
			t.Errorf("%T did not stay equal", v)
		}
	}
	got := Copy(struct {
		err error
		f   func() int
		re  *regexp.Regexp
	}{errors.Join(io.EOF), func() int { return 7 }, regexp.MustCompile(`^a+\d$`)})
	if !errors.Is(got.err, io.EOF) || got.f() != 7 || !got.re.MatchString("aa1") {
		t.Errorf("got %+v", got)
	}
}

// Protocol buffer messages have a part like this, which must not keep the rest from being copied.
func TestAMarkerIsNotALock(t *testing.T) {
	type state struct {
		_    [0]sync.Mutex
		info *int
	}
	message := &struct {
		state state
		Data  []byte
	}{state{info: new(1)}, make([]byte, 1000)}
	if got := Copy(message); &got.Data[0] == &message.Data[0] || got.state.info != message.state.info || Size(message) < 1000 {
		t.Errorf("got %+v, of %d bytes", got.state.info, Size(message))
	}
}

func TestCopyKeepsCycles(t *testing.T) {
	l, s, m, held := &link{}, make(nest, 1), branch{}, new(any)
	l.next, s[0], m[0], *held = &link{next: l}, s, m, held
	if got := Copy(l); got == l || got.next.next != got {
		t.Error("pointers")
	}
	if got := Copy(s); &got[0] == &s[0] || &got[0][0] != &got[0] {
		t.Error("a slice")
	}
	got := Copy(m)
	if got[1] = nil; len(got[0]) != 2 || len(m) != 1 {
		t.Error("a map")
	}
	if got := Copy(held); got == held || *got != any(got) {
		t.Error("an interface")
	}
}

func TestCopyKeepsAliasing(t *testing.T) {
	type index struct {
		first      *string
		byID       map[int]*owner
		all, again []owner
		tail       []owner
		score      map[*owner]int
		a, b       []byte
		plain      *int
		named      intPointer
	}
	all, data, n := []owner{{id: 0}, {id: 1}}, []byte{1}, new(1)
	got := Copy(index{&all[0].Login, map[int]*owner{1: &all[1]}, all, all, all[1:], map[*owner]int{&all[1]: 5}, data, data, n, n})
	for name, kept := range map[string]bool{
		"a field of an element": got.first == &got.all[0].Login && got.first != &all[0].Login,
		"an element":            got.byID[1] == &got.all[1],
		"one slice twice":       &got.again[0] == &got.all[0] && &got.a[0] == &got.b[0] && &got.a[0] != &data[0],
		"part of a slice":       len(got.tail) == 1 && &got.tail[0] == &got.all[1],
		"a key":                 got.score[got.byID[1]] == 5,
		"two pointer types":     got.plain == got.named && got.plain != n,
	} {
		if !kept {
			t.Errorf("lost: %s", name)
		}
	}
	if got := Copy(map[float64][]int{math.NaN(): {1}}); len(got) != 1 {
		t.Errorf("a map with a NaN key became %v", got)
	}

	// Its elements point at a field of the list.
	queue := list.New()
	queue.PushBack(1)
	if got := Copy(queue); got.Front() == queue.Front() || got.Front().Value != 1 || got.Front().Next() != nil {
		t.Error("a container/list does not end where it did")
	}
}

func TestCopyOfRandomGraphs(t *testing.T) {
	type vertex struct{ edges []any }
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		graph := make([]vertex, 1+r.IntN(10))
		// Each edge is drawn twice from one seed: to make it, and to say what it must be in the copy.
		edge := func(graph []vertex, n int) (held any, target *vertex) {
			r := rand.New(rand.NewPCG(seed, uint64(n)))
			i := r.IntN(len(graph))
			return []any{&graph[i], graph[i:], boxed{&graph[i]}, map[int]any{0: boxed{graph[i : i+1]}}}[r.IntN(4)], &graph[i]
		}
		for n := range 3 * len(graph) {
			held, _ := edge(graph, n)
			graph[n/3].edges = append(graph[n/3].edges, held)
		}
		copied := Copy(graph)
		for n := range 3 * len(graph) {
			var got *vertex
			for held := copied[n/3].edges[n%3]; got == nil; {
				switch v := held.(type) {
				case *vertex:
					got = v
				case []vertex:
					got = &v[0]
				case boxed:
					held = v.next
				case map[int]any:
					held = v[0]
				default:
					t.Fatalf("seed %d: edge %d holds a %T", seed, n, v)
				}
			}
			if _, want := edge(copied, n); got != want || &copied[0] == &graph[0] {
				t.Fatalf("seed %d: edge %d leads elsewhere", seed, n)
			}
		}
	}
}

func TestCopyOfDeepValues(t *testing.T) {
	smallStack(t)
	originals := nested(20_000)
	copies := Copy(originals)
	// A copy that stopped early, or shared its tail, would make the two together smaller.
	both := slices.Concat(originals, copies)
	if one, two := Size(&originals), Size(&both); Size(&copies) != one || two < 2*one-1000 {
		t.Errorf("the originals are %d bytes, the copies %d, and both %d", one, Size(&copies), two)
	}
}
