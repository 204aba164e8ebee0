package lossless

import (
	"bytes"
	"database/sql"
	"encoding/gob"
	"encoding/hex"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Types that encode themselves well.
type (
	uuid  [4]byte
	level int
	// timestamp reads more forms than it writes, as those of API clients do.
	timestamp struct{ time.Time }
	// dated declares both methods, so the embedded ones are hidden.
	dated struct {
		time.Time
		Note string
	}
	optional[T any] struct {
		json.RawMessage
		Value T
	}
	// lenient and colour add to the default decoding, as generated types do.
	lenient struct {
		ID    int
		Items []lenient
	}
	colour string
	// expandable is one of them with a fault of the ordinary kind.
	expandable struct {
		ID   int
		Link string `json:"-"`
	}
)

func (u uuid) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, u[:]), nil }
func (u *uuid) UnmarshalText(b []byte) error {
	_, err := hex.Decode(u[:], b)
	return err
}

func (l *level) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "L%d", *l), nil }
func (l *level) UnmarshalText(b []byte) error {
	_, err := fmt.Sscanf(string(b), "L%d", l)
	return err
}

func (t *timestamp) UnmarshalJSON(b []byte) error { return t.Time.UnmarshalJSON(bytes.TrimSpace(b)) }

func (d dated) MarshalJSON() ([]byte, error)  { return json.Marshal([]any{d.Time, d.Note}) }
func (d *dated) UnmarshalJSON(b []byte) error { return json.Unmarshal(b, &[]any{&d.Time, &d.Note}) }

func (o optional[T]) MarshalJSON() ([]byte, error) { return json.Marshal([]any{o.RawMessage, o.Value}) }
func (o *optional[T]) UnmarshalJSON(b []byte) error {
	return json.Unmarshal(b, &[]any{&o.RawMessage, &o.Value})
}

func (l *lenient) UnmarshalJSON(b []byte) error {
	type plain lenient
	if b[0] != '{' {
		return json.Unmarshal(b, &l.ID)
	}
	return json.Unmarshal(b, (*plain)(l))
}

func (e *expandable) UnmarshalJSON(b []byte) error {
	type plain expandable
	return json.Unmarshal(b, (*plain)(e))
}

func (c *colour) UnmarshalText(b []byte) error {
	if *c = colour(b); *c != "red" {
		return errors.New("no such colour")
	}
	return nil
}

// Types that encode themselves badly.
type (
	redacted   string
	cents      int
	weekday    int
	shout      string
	prefixed   string
	mismatched struct{ N int }
	binaryIn   struct{ N int }
	// textual is whole only to a codec that knows its methods.
	textual struct {
		Unit   string
		amount int
	}
	halfDeclared struct {
		time.Time
		Note string
	}
)

func (redacted) MarshalText() ([]byte, error) { return []byte("***"), nil }

func (c *cents) UnmarshalJSON(b []byte) error {
	dollars, err := strconv.ParseFloat(string(b), 64)
	*c = cents(dollars * 100)
	return err
}

func (w *weekday) UnmarshalText(b []byte) error {
	*w = weekday(strings.Index("mo tu we", string(b)) / 3)
	return nil
}

func (s *shout) UnmarshalText(b []byte) error {
	*s = shout(string(b) + "!")
	return nil
}

func (p prefixed) MarshalText() ([]byte, error) { return []byte("v:" + p), nil }
func (p *prefixed) UnmarshalText(b []byte) error {
	*p = prefixed(b[2:])
	return nil
}

func (m mismatched) MarshalJSON() ([]byte, error) { return json.Marshal(strconv.Itoa(m.N * 2)) }
func (m *mismatched) UnmarshalText(b []byte) (err error) {
	m.N, err = strconv.Atoi(string(b))
	return err
}

func (*binaryIn) UnmarshalBinary([]byte) error { return nil }

func (t textual) MarshalText() ([]byte, error) { return fmt.Appendln(nil, t.amount, t.Unit), nil }
func (t *textual) UnmarshalText(b []byte) error {
	_, err := fmt.Sscan(string(b), &t.amount, &t.Unit)
	return err
}

func (h halfDeclared) MarshalJSON() ([]byte, error) { return json.Marshal(h.Time) }

// Types that get methods from a field.
type (
	event struct {
		time.Time
		Name string
	}
	wrapsEvent struct{ event }
	rawAndMore struct {
		json.RawMessage
		Name string
	}
	generic[T any] struct {
		time.Time
		Value T
	}
	bigAndMore struct {
		big.Int
		Name string
	}
	viaPointer struct{ *time.Time }
	marked     struct {
		time.Time
		_ struct{}
	}
	lenientAndMore struct {
		lenient
		Name string
	}
	// tiny's methods are small enough to be all there is of a wrapper that inlines them.
	tiny        struct{ N int }
	tinyAndMore struct {
		tiny
		Name string
	}
	// tinyOutside's own methods are nothing but calls of the embedded ones.
	tinyOutside struct{ tiny }
)

func (tiny) MarshalJSON() ([]byte, error) { return nil, nil }
func (*tiny) UnmarshalJSON([]byte) error  { return nil }

func (t tinyOutside) MarshalJSON() ([]byte, error)  { return t.tiny.MarshalJSON() }
func (t *tinyOutside) UnmarshalJSON(b []byte) error { return t.tiny.UnmarshalJSON(b) }

// Plain types.
type (
	Base   struct{ ID int }
	Other  struct{ ID int }
	hidden struct{ Kind string }
	node   struct {
		Name     string
		Children []*node
	}
	issue struct {
		*Base
		Title     *string           `json:"title,omitempty"`
		Number    int64             `json:"number,string"`
		Labels    *[]string         `json:"labels,omitempty"`
		ClosedAt  *timestamp        `json:"closed_at,omitempty"`
		UpdatedAt time.Time         `json:"updated_at,omitzero"`
		Reactions map[string]int    `json:"+1,omitempty"`
		Links     map[string]*issue `json:"_links,omitempty"`
	}
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 5, time.UTC)

// survives reports whether a codec brings v back. It is given pointers, as a cache gives them.
func survives(v any, encode func(any) ([]byte, error), decode func([]byte, any) error) (ok bool) {
	defer func() { _ = recover() }()
	in, out := reflect.New(reflect.TypeOf(v)), reflect.New(reflect.TypeOf(v))
	in.Elem().Set(reflect.ValueOf(v))
	data, err := encode(in.Interface())
	return err == nil && decode(data, out.Interface()) == nil && reflect.DeepEqual(v, out.Elem().Interface())
}

func survivesJSON(v any) bool { return survives(v, json.Marshal, json.Unmarshal) }

func survivesGob(v any) bool {
	var buffer bytes.Buffer
	return survives(v,
		func(v any) ([]byte, error) { return nil, gob.NewEncoder(&buffer).Encode(v) },
		func(_ []byte, v any) error { return gob.NewDecoder(&buffer).Decode(v) })
}

// tagged returns a struct of ints with tags that go vet would not allow in the source.
func tagged(tags ...reflect.StructTag) any {
	var fields []reflect.StructField
	for i, tag := range tags {
		fields = append(fields, reflect.StructField{Name: string(rune('A' + i)), Type: reflect.TypeFor[int](), Tag: tag})
	}
	v := reflect.New(reflect.StructOf(fields)).Elem()
	for i := range tags {
		v.Field(i).SetInt(int64(i + 1))
	}
	return v.Interface()
}

type in[T any] struct{ F T }

func field[T any](v T) in[T] { return in[T]{v} }

func TestVerdictsMatchRealRoundTrips(t *testing.T) {
	const (
		kept = ""
		// untried is for a type that gob treats otherwise than the other codecs, which AnyCodec speaks for too.
		untried = "-"
	)
	for _, c := range []struct {
		value     any
		json, gob string // what the error says
	}{
		{"text", kept, kept},
		{uint64(1<<64 - 1), kept, kept},
		{[]byte{0xff}, kept, kept},
		{[2]float64{0.1, 1e300}, kept, kept},
		{map[int8][]string{-1: {"a"}}, kept, kept},
		{http.Header{"A": {"b"}}, kept, kept},
		{field(noon), kept, kept},
		{field(&noon), kept, kept},
		{field(time.Second), kept, kept},
		{field(sql.NullString{String: "a", Valid: true}), kept, kept},
		{field(sql.Null[time.Time]{V: noon, Valid: true}), kept, kept},
		{field(netip.MustParseAddr("fe80::1%eth0")), kept, kept},
		{map[netip.Addr]netip.Prefix{netip.IPv6Loopback(): netip.MustParsePrefix("10.0.0.0/8")}, kept, kept},
		{field(net.ParseIP("192.0.2.1")), kept, kept},
		{field(*big.NewInt(7)), kept, kept},
		{[]big.Int{*big.NewInt(7)}, kept, kept},
		{map[string]*big.Rat{"a": big.NewRat(1, 3)}, kept, kept},
		{map[string][]big.Int{"a": {*big.NewInt(7)}}, kept, kept},
		{field(json.RawMessage(`{"a":1}`)), kept, kept},
		{field(json.Number("1e400")), kept, kept},
		{map[slog.Level]slog.Level{slog.LevelWarn: slog.LevelError}, kept, kept},
		{map[uuid]uuid{{1}: {2}}, kept, kept},
		{field(level(3)), kept, kept},
		{field(timestamp{noon}), kept, kept},
		{field(marked{Time: noon}), kept, kept},
		{field(prefixed("abc")), kept, kept},
		{field(colour("red")), kept, kept},
		{map[colour]int{"red": 1}, kept, kept},
		{lenient{1, []lenient{{ID: 2}}}, kept, kept},
		{optional[int]{json.RawMessage("1"), 2}, kept, kept},
		{optional[*int]{json.RawMessage("1"), new(2)}, kept, kept},
		{&node{"a", []*node{{Name: "b"}}}, kept, kept},
		{issue{&Base{1}, new("t"), 1 << 60, &[]string{"bug"}, &timestamp{noon}, noon, map[string]int{"a": 1}, nil}, kept, kept},
		{tagged(`json:"-,"`, `json:"a"`, `json:"A"`), kept, kept},
		{struct {
			Base  `json:"base"`
			Other `json:"other"`
		}{Base{1}, Other{2}}, kept, kept},

		{field(struct{ A, b int }{1, 2}), "field F.b is not exported", "field F.b is not exported"},
		{[]map[int]struct{ A, b int }{{1: {1, 2}}}, "the value[][].b is not", "the value[][].b is not"},
		{struct{ hidden }{hidden{"a"}}, kept, "field hidden is not exported"},
		{struct{ *hidden }{&hidden{"a"}}, "field hidden is not exported", "field hidden is not exported"},
		{field(url.URL{Host: "a", User: url.User("b")}), "field F.User.username is not exported", untried},
		{field(func() {}), "field F is a func", "field F is a func"},
		{field(make(chan int)), "field F is a chan", "field F is a chan"},
		{field(1i), "field F is a complex", kept},
		{field[any](1), "field F is an interface", kept},
		{map[string]any{"a": 1}, "the value[] is an interface", kept},
		{field(new((*int)(nil))), "field F is a pointer to a pointer", "field F is a pointer to a pointer"},
		{tagged(``, `json:"-"`), `field B is tagged json:"-"`, kept},
		{tagged(`json:"x"`, `json:"x,omitempty"`), "field A and field B have the same name", kept},
		{tagged(`json:"it's"`, `json:"it"`), "field A has a quote or a backslash", kept},
		{tagged(`json:"€"`, `json:"A"`), kept, kept},
		{flattened{struct{ A int }{1}, 2}, "have the same name", kept},
		{field(streamedOut(1)), "has MarshalJSONTo but no UnmarshalJSON", kept},
		{field(appended("a")), "has AppendText but no UnmarshalText", kept},
		{field(streamedAndMore{1, 2}), "gets MarshalJSONTo from", untried},
		{struct {
			Base
			Other
		}{Base{1}, Other{2}}, "field Base.ID and field Other.ID", kept},
		{struct {
			Base
			ID struct{}
		}{Base: Base{1}}, "field Base.ID and field ID", kept},

		{field(map[float64]int{1: 1}), kept, kept},
		{field(map[bool]int{true: 1}), "field F has keys of type bool", kept},
		{field(map[Base]int{{1}: 1}), "field F has keys", kept},
		{field(map[*big.Int]int{big.NewInt(1): 1}), "field F has keys", untried},
		{field(map[level]int{1: 1}), "field F has keys", untried},
		{field(map[weekday]int{1: 1}), "field F has keys", kept},
		{field(map[prefixed]int{"abc": 1}), "field F has keys", kept},
		{field(map[cents]int{1: 1}), kept, kept},

		{field(map[string]big.Int{"a": *big.NewInt(7)}), "field F[] (big.Int) has MarshalJSON on its pointer", "field F[] (big.Int)"},
		{field(map[string]level{"a": 1}), "field F[] (lossless.level) has MarshalText on its pointer", untried},
		{struct {
			A in[[1]big.Int]
			B map[int]in[[1]big.Int]
		}{B: map[int]in[[1]big.Int]{1: {[1]big.Int{*big.NewInt(7)}}}}, "field B[].F[] (big.Int)", "field B[].F[] (big.Int)"},

		{field(redacted("a")), "field F (lossless.redacted) has MarshalText but no UnmarshalText", untried},
		{field(mismatched{1}), "field F (lossless.mismatched) has MarshalJSON but no UnmarshalJSON", untried},
		{field(cents(150)), "field F (lossless.cents) has UnmarshalJSON but no MarshalJSON", kept},
		{field(weekday(1)), "field F (lossless.weekday) has UnmarshalText but no MarshalText", kept},
		{field(shout("a")), "field F (lossless.shout) has UnmarshalText", kept},
		{field(expandable{1, "a"}), `field F.Link is tagged json:"-"`, kept},
		{field(binaryIn{1}), kept, "field F (lossless.binaryIn) has UnmarshalBinary"},
		{field(textual{"kg", 1}), kept, "field F.amount is not exported"},

		{field(event{noon, "a"}), "field F (lossless.event) gets MarshalJSON from", "field F (lossless.event) gets"},
		{field(wrapsEvent{event{noon, "a"}}), "(lossless.event) gets MarshalJSON from", "(lossless.event) gets"},
		{field(generic[int]{noon, 1}), "gets MarshalJSON from", "gets MarshalJSON from"},
		{field(bigAndMore{*big.NewInt(7), "a"}), "gets MarshalJSON from", "gets MarshalJSON from"},
		{field(rawAndMore{json.RawMessage("1"), "a"}), "gets MarshalJSON from", untried},
		{field(tinyAndMore{tiny{1}, "a"}), "gets MarshalJSON from", "gets MarshalJSON from"},
		{field(lenientAndMore{lenient{ID: 1}, "a"}), "gets UnmarshalJSON from", "field F"},
		{field(halfDeclared{noon, "a"}), "gets UnmarshalJSON from", "field F"},
		{field(dated{noon, "a"}), kept, "field F (lossless.dated) gets"},
		{field(viaPointer{&noon}), "field F (lossless.viaPointer) gets UnmarshalJSON through", "field F (lossless.viaPointer) gets"},
		{field(struct{ time.Time }{noon}), kept, untried},
	} {
		typ := reflect.TypeOf(c.value)
		compare := func(codec string, err error, survives bool, want string) {
			if survives != (want == kept) {
				t.Errorf("%v: survives %s: %t, which the table does not expect", typ, codec, survives)
			}
			if (err == nil) != (want == kept) || (err != nil && !strings.Contains(err.Error(), want)) {
				t.Errorf("%v in %s: got %v, want %q", typ, codec, err, want)
			}
		}
		compare("JSON", JSON(typ), survivesJSON(c.value), c.json)
		if c.gob != untried {
			compare("gob", AnyCodec(typ), survivesGob(c.value), c.gob)
		}
	}
}

func TestAnyCodecRefusesWhatACodecLikeJSONWouldLose(t *testing.T) {
	for _, v := range []any{redacted(""), mismatched{}, rawAndMore{}, map[string]level{}} {
		if AnyCodec(reflect.TypeOf(v)) == nil {
			t.Errorf("%T passed", v)
		}
	}
}

func TestRecursiveTypesEnd(t *testing.T) {
	type (
		list    []list
		tree    map[string]tree
		pointer *pointer
		Self    struct {
			*Self
			N int
		}
	)
	for typ, passes := range map[reflect.Type]bool{
		reflect.TypeFor[list](): true, reflect.TypeFor[tree](): true, reflect.TypeFor[pointer](): false, reflect.TypeFor[Self](): false,
	} {
		if err := JSON(typ); (err == nil) != passes {
			t.Errorf("%v: %v", typ, err)
		}
	}
}

// The answer rests on what the compiler emits, so this is worth running under -trimpath and -gcflags=all='-N -l' too.
func TestDeclaredMethodsAreToldFromPromotedOnes(t *testing.T) {
	for _, c := range []struct {
		value    any
		promoted bool
	}{
		{event{}, true}, {rawAndMore{}, true}, {generic[int]{}, true}, {generic[*int]{}, true}, {bigAndMore{}, true},
		{viaPointer{}, true}, {tinyAndMore{}, true}, {struct{ tiny }{}, true}, {struct{ *tiny }{}, true},
		{dated{}, false}, {optional[int]{}, false}, {optional[*int]{}, false}, {tinyOutside{}, false}, {tiny{}, false},
	} {
		for _, m := range []method{marshalings[0].out, marshalings[0].in} {
			if _, got := promoter(reflect.TypeOf(c.value), m); got != c.promoted {
				t.Errorf("%T: %s is promoted: %t", c.value, m.name, got)
			}
		}
	}
}

// These use what encoding/json has from its second version.
type (
	flattened struct {
		Inner struct{ A int } `json:",embed"`
		A     int
	}
	streamedOut     int
	appended        string
	Streamed        int
	streamedAndMore struct {
		Streamed
		More int
	}
)

func (streamedOut) MarshalJSONTo(out *jsontext.Encoder) error { return out.WriteToken(jsontext.Int(0)) }
func (appended) AppendText(b []byte) ([]byte, error)          { return append(b, "***"...), nil }

func (s Streamed) MarshalJSONTo(out *jsontext.Encoder) error {
	return out.WriteToken(jsontext.Int(int64(s)))
}

func (s *Streamed) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	return jsonv2.UnmarshalDecode(in, (*int)(s))
}
