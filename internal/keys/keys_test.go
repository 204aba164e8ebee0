package keys

import (
	"context"
	"encoding/json"
	"fmt"
	htmltemplate "html/template"
	"log/slog"
	"math"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	texttemplate "text/template"
	"time"
	"unsafe"
)

func encoderOf[K any](t testing.TB) *Encoder[K] {
	t.Helper()
	e, err := NewEncoder[K]()
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func textOf[K any](t *testing.T, key K) string {
	t.Helper()
	e := encoderOf[K](t)
	data, err := e.Append(append(make([]byte, 0, 512), "user:"...), &key)
	text, kept := strings.CutPrefix(string(data), "user:")
	if err != nil || !kept {
		t.Fatalf("%#v: %q, %v", key, data, err)
	}
	if plain, ok := e.Plain(&key); ok && plain != text {
		t.Fatalf("Plain gives %q, and Append %q", plain, text)
	}
	return text
}

type (
	name string
	day  time.Time
	repo struct {
		Owner, Name string
		days        int
	}
	chain struct {
		Label string
		Next  *chain
	}
	tree map[string]tree
)

func TestTextIsReadable(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for _, c := range [][2]string{
		{textOf(t, "a&b=c"), "a&b=c"},
		{textOf(t, name("x")), "x"},
		{textOf(t, -42), "-42"},
		{textOf(t, int64(math.MinInt64)), "-9223372036854775808"},
		{textOf(t, uint8(200)), "200"},
		{textOf(t, float32(0.1)), "0.1"},
		{textOf(t, struct{}{}), ""},
		{textOf(t, repo{"golang", "a&b", 30}), "Name=a%26b&Owner=golang&days=30"},
		{textOf(t, &chain{"a", &chain{"b", nil}}), "Label=a&Next={Label=b&Next=~}"},
		{textOf(t, url.Values{"q": {"tea pot"}, "id": {"2", "1"}}), "id=[2,1]&q=tea pot"},
		{textOf(t, map[int]bool{2: true, 1: false}), "1=false&2=true"},
		{textOf(t, []int{1, 2}), "[1,2]"},
		{textOf(t, [4]byte{0xde, 0xad, 0xbe, 0xef}), "deadbeef"},
		{textOf(t, []any{1, "1", nil}), "[int~1,string~1,~]"},
		{textOf(t, noon), "2026-03-01T12:00:00Z"},
		{textOf(t, day(noon)), "2026-03-01T12:00:00Z"},
		{textOf(t, noon.In(time.FixedZone("CET", 3600))), "2026-03-01T13:00:00+01:00@CET"},
		{textOf(t, netip.MustParseAddr("192.0.2.1")), "192.0.2.1"},
		{textOf(t, big.NewInt(-12)), "-12"},
		// Stored entries are found by this hash, so it must not change.
		{Hash("abc"), "ungWv48Bz-pBQUDeXa4iI7"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

// A filler makes values from so few parts, all of them punctuation or lookalikes,
// that any two with one text would soon turn up.
type filler struct{ *rand.Rand }

func pick[T any](f filler, from ...T) T { return from[f.IntN(len(from))] }

func (f filler) fill(v reflect.Value, depth int) {
	v = readable(v)
	switch kind := v.Kind(); {
	case kind == reflect.String:
		for range f.IntN(3) {
			v.SetString(v.String() + pick(f, "a", "a", "1", ",", "&", "=", "[", "]", "{", "}", "~", "*", "%", "%2C", "#", "[]", "&B="))
		}
	case kind == reflect.Bool:
		v.SetBool(f.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(pick[int64](f, 0, 1, 11, -1, -1<<(v.Type().Bits()-1)))
	case v.CanUint():
		v.SetUint(pick[uint64](f, 0, 1, 17, math.MaxUint64))
	case v.CanFloat():
		v.SetFloat(pick(f, 0, math.Copysign(0, -1), 1, math.Nextafter(1, 2), 1e21, math.Inf(-1)))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field, depth)
		}
	case kind == reflect.Array:
		for i := range v.Len() {
			f.fill(v.Index(i), depth)
		}
	case depth == 0 || f.IntN(5) == 0:
	case kind == reflect.Pointer:
		v.Set(f.made(v.Type().Elem(), depth-1).Addr())
	case kind == reflect.Interface:
		v.Set(f.made(reflect.TypeOf(pick[any](f, 0, int64(0), "", name(""), Secret(""), []string{}, []any{}, []byte{},
			new(string), new(any), map[string]any{}, struct{ A any }{})), depth-1))
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		for range f.IntN(3) {
			v.Set(reflect.Append(v, f.made(v.Type().Elem(), depth-1)))
		}
	default:
		v.Set(reflect.MakeMap(v.Type()))
		for range f.IntN(4) {
			v.SetMapIndex(f.made(v.Type().Key(), 0), f.made(v.Type().Elem(), depth-1))
		}
	}
}

func (f filler) made(t reflect.Type, depth int) reflect.Value {
	v := reflect.New(t).Elem()
	f.fill(v, depth)
	return v
}

func property[K any](t *testing.T) {
	t.Run(reflect.TypeFor[K]().String(), func(t *testing.T) {
		made := func(seed uint64) (key K) {
			filler{rand.New(rand.NewPCG(seed, 0))}.fill(reflect.ValueOf(&key).Elem(), 3)
			return key
		}
		seen, e := map[string]K{}, encoderOf[K](t)
		for seed := range uint64(1500) {
			key := made(seed)
			text := textOf(t, key)
			if again := textOf(t, made(seed)); again != text {
				t.Fatalf("%#v gives %q and %q", key, text, again)
			}
			if other, ok := seen[text]; ok && !reflect.DeepEqual(key, other) {
				t.Fatalf("%#v and %#v both give %q", key, other, text)
			}
			seen[text] = key
			if slow, _ := e.appendReflected(nil, &key); e.kind != reflect.String && string(slow) != text {
				t.Fatalf("%#v gives %q, but %q by reflection", key, text, slow)
			}
		}
	})
}

func TestOnlyEqualKeysShareText(t *testing.T) {
	type integers struct {
		A int8
		B uint8
		C int16
		D uint16
		E int32
		F uint32
		G int64
		H uint64
		I int
		J uint
		K bool
	}
	type nested struct {
		A struct{ A, B string }
		b []string //nolint:unused // filled by reflection
	}
	for _, test := range []func(*testing.T){
		property[string], property[Secret], property[int16], property[float64], property[integers], property[repo],
		property[struct{ A, B string }], property[struct{ a, b Secret }], property[nested], property[*chain], property[tree],
		property[[]string], property[[][]string], property[[]*string], property[[]Secret], property[[2]string], property[[]struct{}],
		property[[]byte], property[[][]byte], property[[][2]byte], property[[][0]byte], property[[]float32],
		property[**string], property[*[]string], property[*[]byte], property[*url.Values], property[*[1]*int], property[*any],
		property[url.Values], property[[]url.Values], property[map[name][]name], property[map[string]string],
		property[map[[2]string]*int], property[map[float64]bool], property[any], property[[]any], property[map[string]any],
	} {
		test(t)
	}
}

// groups checks that keys share their text just when they are in one group.
func groups[K any](t *testing.T, groups ...[]K) {
	t.Helper()
	var texts []string
	for i, group := range groups {
		text := textOf(t, group[0])
		if other := slices.Index(texts, text); other >= 0 {
			t.Errorf("%T: groups %d and %d both give %q", group, other, i, text)
		}
		texts = append(texts, text)
		for _, key := range group[1:] {
			if other := textOf(t, key); other != text {
				t.Errorf("%T: group %d gives %q and %q", group, i, text, other)
			}
		}
	}
}

func distinct[K any](t *testing.T, keys ...K) {
	t.Helper()
	groups(t, slices.Collect(slices.Chunk(keys, 1))...)
}

func TestNilIsNotEmpty(t *testing.T) {
	distinct(t, nil, []int{}, []int{0})
	distinct(t, nil, []byte{}, []byte{0})
	distinct(t, nil, new([]string), &[]string{}, &[]string{""})
	distinct(t, nil, url.Values{}, url.Values{"a": nil}, url.Values{"a": {}}, url.Values{"a": {""}}, url.Values{"a": {"", ""}})
	distinct[any](t, nil, (*int)(nil), []int(nil), map[int]int(nil), map[int]int{})
}

func TestNumbers(t *testing.T) {
	minusZero := math.Copysign(0, -1)
	groups(t, []float64{0, minusZero}, []float64{math.NaN(), -math.NaN()}, []float64{math.Inf(1)}, []float64{5e-324})
	groups(t, []complex128{0, complex(minusZero, minusZero)}, []complex128{1}, []complex128{1i})
	huge := new(big.Int).Lsh(big.NewInt(1), 200)
	groups(t, []*big.Int{{}, big.NewInt(0), new(big.Int).Sub(huge, huge)}, []*big.Int{nil}, []*big.Int{huge}, []*big.Int{new(big.Int).Neg(huge)})
	groups(t, []*big.Rat{{}, big.NewRat(0, 5)}, []*big.Rat{big.NewRat(4, 2), new(big.Rat).SetInt64(2)}, []*big.Rat{big.NewRat(1, 2)})
}

func TestTimes(t *testing.T) {
	now := time.Now()
	groups(t, []time.Time{now, now.Round(0)}, []time.Time{now.Add(1)}, []time.Time{now.UTC()}, []time.Time{{}})
	groups(t, []day{day(now), day(now.Round(0))}, []day{day(now.Add(1))})

	type embeds struct {
		time.Time
		user int
	}
	distinct(t, embeds{now, 1}, embeds{now, 2})

	var times []time.Time
	var zones []*time.Location
	for _, offset := range []int{0, 1, -1, 60, 61, 3600} {
		for _, name := range []string{"", "UTC+"} {
			zone := time.FixedZone(name, offset)
			times, zones = append(times, time.Date(12026, 1, 1, 0, 0, 0, 0, zone)), append(zones, zone)
		}
	}
	distinct(t, times...)
	distinct(t, append(zones, nil, time.UTC, time.Local)...)
}

func TestAddresses(t *testing.T) {
	addrs := []netip.Addr{{}}
	for _, text := range []string{"0.0.0.0", "::", "192.0.2.1", "::ffff:192.0.2.1", "fe80::1", "fe80::1%a", "fe80::1%b"} {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	distinct(t, addrs...)
	distinct(t, netip.Prefix{}, netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("192.0.2.0/25"))
}

func TestTypesWithOneName(t *testing.T) {
	users := func() []any { type id int; return []any{id(1), []id{1}} }
	orders := func() []any { type id int; return []any{id(1), []id{1}} }
	distinct(t, slices.Concat(users(), orders())...)
	groups(t, []any{orders()[0], orders()[0]})

	// These must differ in every process, whichever of them it meets first.
	for _, pair := range [][2]any{
		{[]*texttemplate.Template{}, []*htmltemplate.Template{}},
		{map[int][1]texttemplate.Template{}, map[int][1]htmltemplate.Template{}},
		{struct{ T texttemplate.Template }{}, struct{ T htmltemplate.Template }{}},
	} {
		if name := qualified(reflect.TypeOf(pair[0])); name == qualified(reflect.TypeOf(pair[1])) {
			t.Errorf("two types are called %s", name)
		}
	}
}

func TestLongKeysAreHashed(t *testing.T) {
	longest := strings.Repeat("a", MaxLength)
	if got := textOf(t, longest); got != longest {
		t.Errorf("a key of the greatest length became %q", got)
	}
	huge := strings.Repeat("a", 2*maxScratch)
	for _, c := range [][2]string{
		{textOf(t, longest+"a"), longest + "a"},
		{textOf(t, struct{ A string }{longest}), "A=" + longest},
		{textOf(t, url.Values{"a": {longest}}), "a=" + longest},
		{textOf(t, url.Values{"#": {""}}), "#="},
		{textOf(t, &huge), huge},
	} {
		if want := "#" + Hash(c[1]); c[0] != want {
			t.Errorf("got %.40q, want %q", c[0], want)
		}
	}
	hashed := textOf(t, huge)
	distinct(t, huge, huge+"b", hashed)
	distinct(t, &huge, &hashed)
}

func TestSecretsStayOutOfText(t *testing.T) {
	const token = "hunter2"
	secret := Secret(token)
	type private struct{ token Secret }
	encoded, err := json.Marshal(struct{ Token Secret }{secret})
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		textOf(t, secret), textOf(t, &secret), textOf(t, private{secret}), textOf(t, []private{{secret}}), textOf(t, []Secret{secret}),
		textOf(t, map[Secret]int{secret: 1}), textOf(t, map[string][]Secret{"a": {secret}}), textOf(t, struct{ held any }{secret}),
	} {
		if strings.Contains(text, token) || !strings.Contains(text, Hash(token)) {
			t.Errorf("%q should hold the hash alone", text)
		}
	}
	var log strings.Builder
	slog.New(slog.NewTextHandler(&log, nil)).Info("", "key", secret)
	if text := fmt.Sprintf("%v %s %q %#v %+v %s %s", secret, secret, secret, secret, []Secret{secret}, encoded, &log); strings.Contains(text, token) {
		t.Errorf("%q holds the secret", text)
	}
}

func refusal[K any](key K) error {
	e, err := NewEncoder[K]()
	if err == nil {
		_, err = e.Append(nil, &key)
	}
	return err
}

func TestUnusableKeysAreRefused(t *testing.T) {
	type pointer *pointer
	type list []list
	ring, loop, held, self, lists := &chain{}, tree{}, new(any), pointer(new(pointer)), make(list, 2)
	ring.Next, loop["a"], loop["b"], *held, *self, lists[0], lists[1] = ring, loop, loop, held, self, lists, lists
	for i, c := range []struct {
		err  error
		want string
	}{
		{refusal(func() {}), "it holds a func()"},
		{refusal(map[chan int]int{}), "it holds a chan int"},
		{refusal(map[int]unsafe.Pointer{}), "it holds a unsafe.Pointer"},
		{refusal(struct{ Ctx context.Context }{}), "field Ctx: it holds a context.Context"},
		{refusal(struct{ A []struct{ b *func() } }{}), "field A: field b: it holds a func()"},
		{refusal([]any{1, t.Context()}), "has no value to key on"},
		{refusal(map[string]any{"a": func() {}}), "it holds a func()"},
		{refusal(ring), "refers to itself"},
		{refusal(loop), "refers to itself"},
		{refusal(held), "refers to itself"},
		{refusal(self), "refers to itself"},
		{refusal(lists), "refers to itself"},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.want) {
			t.Errorf("case %d: got %v, want %q", i, c.err, c.want)
		}
	}
	var long *chain
	for range 200 {
		long = &chain{Next: long}
	}
	if err := refusal(long); err != nil {
		t.Errorf("a chain that ends: %v", err)
	}
}

// Generated filter types refer to each other so often that the paths through them cannot be counted.
func TestAWebOfTypesIsReadOnce(t *testing.T) {

	type web = five[five[five[five[five[five[five[five[int]]]]]]]]
	if got := textOf(t, web{}); got != "A=~&B=~" {
		t.Errorf("got %q", got)
	}
	if shape := Shape(reflect.TypeFor[web]()); len(shape) > 4000 {
		t.Errorf("its shape is %d bytes", len(shape))
	}
}

func TestAnEncoderIsSharedSafely(t *testing.T) {
	e := encoderOf[[]any](t)
	var group sync.WaitGroup
	for n := range 4 {
		group.Go(func() {
			for i := range 500 {
				if got, err := e.Append(nil, &[]any{n, uint16(i)}); err != nil || string(got) != fmt.Sprintf("[int~%d,uint16~%d]", n, i) {
					t.Errorf("%d, %d gave %q, %v", n, i, got, err)
					return
				}
			}
		})
	}
	group.Wait()
}

func TestSettings(t *testing.T) {
	long := strings.Repeat("a", 2*MaxLength)
	var texts []string
	for _, settings := range []any{nil, 1, int64(1), "1", secretMark, new(new("secret")), repo{days: 1}, repo{days: 2}, long, long + "a"} {
		text, err := Settings(settings)
		if err != nil || slices.Contains(texts, text) {
			t.Errorf("%#v: %q, %v", settings, text, err)
		}
		texts = append(texts, text)
	}
	for _, settings := range []any{Secret("x"), struct{ token Secret }{}, map[string]any{long: []Secret{"x"}}} {
		if _, err := Settings(settings); err == nil || !strings.Contains(err.Error(), "Secret") {
			t.Errorf("%T: %v", settings, err)
		}
	}
	if _, err := Settings(struct{ F func() }{}); err == nil {
		t.Error("a function was accepted")
	}

	// The text goes into stored keys, so it may not depend on what else the process has seen.
	first, _ := Settings(func() any { type settings struct{ N int }; return settings{1} }())
	second, _ := Settings(func() any { type settings struct{ N int }; return settings{1} }())
	if first != second {
		t.Errorf("got %q and %q", first, second)
	}
}

type (
	two[T any]  struct{ A, B *T }
	five[T any] = two[two[two[two[two[T]]]]]
)
