package larder

import (
	"bytes"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	goccy "github.com/goccy/go-json"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/testdata/goccyonly"
)

// The tests here compare jsonCodec with encoding/json. They are the same on every
// run, unless -rapid.seed and -rapid.checks choose others.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// Types with methods.
type (
	hexID [4]byte
	grade uint8
	word  string
	// verbatim keeps the bytes that it is given, as keptText does, though neither should.
	verbatim struct{ raw []byte }
	keptText struct{ text []byte }
	// doubled is written as twice its value in JSON, and as itself in text.
	doubled int32
	stamp   struct{ time.Time }
)

// streamed is written as ten times its value, by the methods of encoding/json/v2.
type streamed int32

func (s streamed) MarshalJSONTo(out *jsontext.Encoder) error {
	return out.WriteToken(jsontext.Int(10 * int64(s)))
}

func (s *streamed) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	var n int64
	err := jsonv2.UnmarshalDecode(in, &n)
	*s = streamed(n / 10)
	return err
}

func (h hexID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }
func (h *hexID) UnmarshalText(b []byte) error {
	decoded, err := hex.AppendDecode(nil, b)
	copy(h[:], decoded)
	return err
}
func (g grade) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "G%d", g), nil }
func (g *grade) UnmarshalText(b []byte) error {
	_, err := fmt.Sscanf(string(b), "G%d", g)
	return err
}
func (w *word) UnmarshalText(b []byte) error     { *w = word(b); return nil }
func (v verbatim) MarshalJSON() ([]byte, error)  { return v.raw, nil }
func (v *verbatim) UnmarshalJSON(b []byte) error { v.raw = b; return nil }
func (k keptText) MarshalText() ([]byte, error)  { return k.text, nil }
func (k *keptText) UnmarshalText(b []byte) error { k.text = b; return nil }
func (d doubled) MarshalJSON() ([]byte, error)   { return fmt.Append(nil, 2*int64(d)), nil }
func (d doubled) MarshalText() ([]byte, error)   { return fmt.Append(nil, int64(d)), nil }
func (d *doubled) UnmarshalJSON(b []byte) error  { return d.parse(bytes.Trim(b, `"`), 2) }
func (d *doubled) UnmarshalText(b []byte) error  { return d.parse(b, 1) }
func (d *doubled) parse(b []byte, divisor int64) error {
	n, err := strconv.ParseInt(string(b), 10, 64)
	*d = doubled(n / divisor)
	return err
}

// Types that reflection cannot build.
type (
	tree struct {
		Name     string
		Children []*tree          `json:",omitempty"`
		ByName   map[string]*tree `json:"by_name,omitzero"`
		Next     *tree
	}
	nestedLists []nestedLists
	nestedMaps  map[string]nestedMaps
	Audit       struct {
		ID    int64 `json:"id,string"`
		Owner *Owner
	}
	Owner struct {
		Name   string `json:"name"`
		Audits []Audit
	}
	Label      string
	unexported struct{ Kind, KIND string }
	embedding  struct {
		Audit
		*Owner `json:"owner"`
		unexported
		Label
		Id int
		_  int
	}
	embeddingPointers struct {
		*Audit
		*Label
		sql.NullString
	}
	embeddingTagged struct {
		unexported `json:"inner"`
	}
	gradePointer *grade
	octet        uint8
)

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

var (
	scalarTypes = typesOf("", false, 0, int8(0), int16(0), int32(0), int64(0), uint(0), uint8(0), uint16(0), uint32(0),
		uint64(0), uintptr(0), 0.0, Label(""), octet(0), time.Second, json.Number(""))
	namedTypes = typesOf([]byte{}, time.Time{}, stamp{}, json.RawMessage{}, big.Int{}, big.Rat{}, net.IP{}, netip.Addr{},
		slog.LevelInfo, sql.Null[time.Time]{}, hexID{}, grade(0), word(""), verbatim{}, doubled(0), struct{}{},
		tree{}, nestedLists{}, nestedMaps{}, Audit{}, embedding{}, embeddingPointers{}, embeddingTagged{})
	oddTypes = typesOf(float32(0), streamed(0), keptText{}, goccyonly.Contextual{}, gradePointer(nil), struct{ time.Time }{}, &struct{ time.Time }{})
	keyTypes = typesOf("", "", "", 0, int8(0), int64(0), uint8(0), uint64(0), uintptr(0), Label(""), json.Number(""),
		word(""), grade(0), hexID{}, netip.Addr{}, slog.LevelInfo, doubled(0), 0.0, streamed(0))

	// Names that differ in case, fold to each other beyond ASCII, or share their first and last eight bytes.
	fieldNames = []string{"A", "B", "ID", "Id", "K", "\u212a", "S", "É", "Éa", "ÉA", "Σ", "Name", "NAME", "X_y", "Xy",
		"Abcdefgh", "AbcdefghI", "Abcdefgh1Stuvwxyz", "Abcdefgh2Stuvwxyz", strings.Repeat("Long", 20)}
	tagNames = []string{"", "", "", "", "", "a", "id", "k", "s", "ſ", "é", "σ", "ς", "名前", "name", "-", "a b", "<&>", "$ref",
		"x-y", "x_y", "1", "@", "`", "[", "{", "it's", "'a'", `a\b`, `a"b`, "€", "string"}
	tagOptions = []string{"", "", "", ",", ",omitempty", ",omitzero", ",string", ",string", ",omitempty,string", ",embed", ", string", ",case:strict"}

	textPieces = []string{"a", "plain text", strings.Repeat("x", 31), `"`, `\`, `\u0041`, `\ufffd`, "/", "\x00", "\b\f\n\r\t", "\x1f", "\x7f",
		"<&>", "é", "\u2028", "\ufffd", "\ufeff", "\uffff", "😀", "\U0010ffff", "null", "true", "12", " ", "{[,:]}"}
	edgeFloats = []float64{0, math.Copysign(0, -1), 0.1, 1e-7, 1e21, 1e22, 1e23, 1 << 53, 1<<53 + 2, 5e-324, 2.2250738585072011e-308,
		math.MaxFloat64, math.MaxFloat32, math.SmallestNonzeroFloat32, 7.038531e-26, 123456789012345678}
	numberTexts = []string{"0", "-0", "1", "-1", "1.0", "1e2", "1E+2", "0.1e-2", "127", "128", "-129", "256", "4294967296", "1e400", "1e-400",
		"9223372036854775807", "9223372036854775808", "-9223372036854775808", "-9223372036854775809", "18446744073709551615",
		"18446744073709551616", "36893488147419103232", "9007199254740993", "1.00000005960464477539062500001", "3.4028236e38",
		"2.4703282292062328e-324", "0.30000000000000004440892098500626"}
	// jsonTexts are what a marshalling method, or an earlier version of a type, may have written.
	jsonTexts = slices.Concat(numberTexts, []string{"null", "true", "false", `""`, `"1"`, `"-1.5"`, `"null"`, `"true"`, `"\"a\""`, `"YQ=="`,
		`"\ud83d\ude00"`, `"\ud83d"`, `"\ude00\ud83dx"`, `"\ud83d\u0041"`, `"\/\u00e9\u0000"`, "\"\xff\xed\xa0\x80\"", `"\u0041"`,
		"[]", "{}", "[null]", "[1, 2,3,4,5]", `["a","}\\"]`, `{"a":1,"a":2}`, `{ "A" : {"id":[{}]}, "k":null }`})
)

func drawType(t *rapid.T, depth int) reflect.Type {
	kinds := 3
	if depth > 0 {
		kinds = 10
	}
	switch rapid.IntRange(0, kinds-1).Draw(t, "kind") {
	case 0, 1:
		return pick(t, scalarTypes)
	case 2:
		return pick(t, slices.Concat(namedTypes, namedTypes, oddTypes))
	case 3:
		return reflect.PointerTo(drawType(t, depth-1))
	case 4:
		return reflect.SliceOf(drawType(t, depth-1))
	case 5:
		return reflect.ArrayOf(rapid.IntRange(0, 3).Draw(t, "length"), drawType(t, depth-1))
	case 6:
		return reflect.MapOf(pick(t, keyTypes), drawType(t, depth-1))
	default:
		return drawStruct(t, depth)
	}
}

func drawStruct(t *rapid.T, depth int) reflect.Type {
	var fields []reflect.StructField
	for _, name := range rapid.Permutation(fieldNames).Draw(t, "names")[:pick(t, []int{1, 2, 3, 4, 6, 18})] {
		field := reflect.StructField{Name: name}
		if depth > 1 && rapid.IntRange(0, 9).Draw(t, "embedded") == 9 {
			field.Anonymous, field.Type = true, drawStruct(t, 1)
			if rapid.Bool().Draw(t, "by pointer") {
				field.Type = reflect.PointerTo(field.Type)
			}
		} else {
			field.Type = drawType(t, rapid.IntRange(0, depth-1).Draw(t, "depth"))
		}
		tag := pick(t, tagNames) + pick(t, tagOptions)
		field.Tag = reflect.StructTag("json:" + strconv.Quote(tag))
		// Fields that would make the codec refuse the type are left out, or few wide structs would be tried.
		if wider := append(slices.Clip(fields), field); (jsonCodec{}).Check(reflect.StructOf(wider)) == nil {
			fields = wider
		}
	}
	return reflect.StructOf(fields)
}

func pick[T any](t *rapid.T, from []T) T {
	// SampledFrom favours the first few.
	return from[rapid.Uint64().Draw(t, "pick")*0x9e3779b97f4a7c15>>32%uint64(len(from))]
}

func drawText(t *rapid.T) string {
	var text strings.Builder
	for range rapid.IntRange(0, 5).Draw(t, "pieces") {
		text.WriteString(pick(t, textPieces))
	}
	return text.String() + rapid.StringN(0, 2, -1).Draw(t, "runes")
}

// fill gives v a random value, with up to depth levels of pointers, slices and maps.
func fill(t *rapid.T, v reflect.Value, depth int) {
	if v.CanInterface() && fillSpecial(t, v.Addr().Interface()) {
		return
	}
	kind := v.Kind()
	if (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && (depth == 0 || pick(t, []int{0, 1, 2, 3, 4}) == 0) {
		return
	}
	switch {
	case kind == reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, "bool"))
	case v.CanInt():
		v.SetInt(rapid.Int64().Draw(t, "int") >> (64 - v.Type().Bits()) >> pick(t, []int{0, 0, 5, 30}))
	case v.CanUint():
		v.SetUint(rapid.Uint64().Draw(t, "uint"))
	case v.CanFloat():
		v.SetFloat(pick(t, []float64{pick(t, edgeFloats), rapid.Float64().Draw(t, "float"), float64(rapid.Float32().Draw(t, "float32"))}))
		if math.IsInf(v.Float(), 0) {
			v.SetFloat(-math.MaxFloat32)
		}
	case kind == reflect.String:
		v.SetString(drawText(t))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), depth-1)
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Slice {
			n := rapid.IntRange(0, 3).Draw(t, "length")
			if n == 3 && rapid.Bool().Draw(t, "long") {
				n, depth = 66, 1 // goccy decodes more than 64 elements into a pooled buffer
			}
			v.Set(reflect.MakeSlice(v.Type(), n, n))
			depth--
		}
		for i := range v.Len() {
			if i < 3 || i > 62 {
				fill(t, v.Index(i), depth)
			}
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key, 0)
			fill(t, elem, depth-1)
			v.SetMapIndex(key, elem)
		}
	case kind == reflect.Struct:
		for field, part := range v.Fields() {
			if field.IsExported() || field.Anonymous {
				fill(t, part, depth)
			}
		}
	}
}

func fillSpecial(t *rapid.T, pointer any) bool {
	switch p := pointer.(type) {
	case *time.Time:
		zone := pick(t, []*time.Location{time.UTC, time.FixedZone("", 19800), time.FixedZone("", -3600)})
		*p = time.Unix(rapid.Int64Range(-6e10, 2e11).Draw(t, "seconds"), pick(t, []int64{0, 1, 5e8})).In(zone)
	case *json.Number:
		*p = json.Number(pick(t, numberTexts))
	case *json.RawMessage:
		*p = []byte(pick(t, jsonTexts))
	case *verbatim:
		p.raw = []byte(pick(t, jsonTexts))
	case *keptText:
		p.text = []byte(drawText(t))
	case *big.Int:
		p.Lsh(big.NewInt(rapid.Int64().Draw(t, "int")), pick(t, []uint{0, 100}))
	case *big.Rat:
		p.SetFrac64(rapid.Int64().Draw(t, "int"), 21)
	case *net.IP:
		*p = net.ParseIP(pick(t, []string{"", "192.0.2.1", "2001:db8::1"}))
	case *netip.Addr:
		*p, _ = netip.ParseAddr(pick(t, []string{"", "192.0.2.1", `fe80::1%"é`}))
	default:
		return false
	}
	return true
}

// drawEncoded returns a type that Define accepts, and the encoding of a value of it.
func drawEncoded(t *rapid.T) (reflect.Type, []byte) {
	for {
		typ := drawType(t, 3)
		if (jsonCodec{}).Check(typ) != nil {
			continue
		}
		value := reflect.New(typ)
		fill(t, value.Elem(), 3)
		if data, err := (jsonCodec{}).Marshal(value.Interface()); err == nil {
			return typ, data
		}
	}
}

// differs says how a decoder's answer differs from that of encoding/json, or returns nil.
func differs(decode func([]byte, any) error, typ reflect.Type, data []byte) error {
	got, want := reflect.New(typ).Interface(), reflect.New(typ).Interface()
	gotErr, wantErr := decode(bytes.Clone(data), got), json.Unmarshal(data, want)
	// This overwrites the decoder's buffer, which the value must not share.
	if err := decode(fmt.Appendf(nil, `"%s"`, strings.Repeat("#", max(0, len(data)-2))), new(string)); err != nil {
		return err
	}
	if (gotErr == nil) != (wantErr == nil) {
		return fmt.Errorf("%v from %#.500q: error %v, want %v", typ, data, gotErr, wantErr) //nolint:errorlint // either may be nil
	}
	if wantErr != nil {
		return nil
	}
	// DeepEqual takes minus zero for zero, and an encoding takes nil for empty.
	gotJSON, _ := json.Marshal(got)
	wantJSON, _ := json.Marshal(want)
	if !reflect.DeepEqual(got, want) || !bytes.Equal(gotJSON, wantJSON) {
		return fmt.Errorf("%v from %#.500q:\n got %.500s\nwant %.500s", typ, data, gotJSON, wantJSON)
	}
	return nil
}

func isFast(typ reflect.Type) bool {
	return suitsGoccy(reflect.PointerTo(typ))
}

func TestCodecDecodesAsEncodingJSONDoes(t *testing.T) {
	var tried, fast int
	rapid.Check(t, func(t *rapid.T) {
		typ, data := drawEncoded(t)
		if err := differs(jsonCodec{}.Unmarshal, typ, data); err != nil {
			t.Fatal(err)
		}
		if tried++; isFast(typ) {
			fast++
		}
	})
	if fast < tried/2 {
		t.Errorf("only %d of %d types went to goccy", fast, tried)
	}
}

var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?|[-+.\w]+`)

// A type may change while its entries stay in the store, so the data need not fit it.
func TestCodecDecodesOtherTypesDataAsEncodingJSONDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ, data := drawEncoded(t)
		tokens := append(jsonToken.FindAllIndex(data, -1), []int{0, len(data)})
		for range 10 {
			at := pick(t, tokens)
			token, other := string(data[at[0]:at[1]]), pick(t, jsonTexts)
			if strings.HasSuffix(token, ":") {
				name, _ := json.Marshal(pick(t, slices.Concat(fieldNames, tagNames, numberTexts)))
				other = pick(t, []string{strings.ToLower(token), string(name) + ":", string(name) + ":" + other + "," + token, token + other + "," + token})
			}
			if err := differs(jsonCodec{}.Unmarshal, typ, slices.Concat(data[:at[0]], []byte(other), data[at[1]:])); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestCodecDecodesDeepNestingAsEncodingJSONDoes(t *testing.T) {
	for _, depth := range []int{100, 10_000, 10_001} {
		for typ, data := range map[reflect.Type]string{
			reflect.TypeFor[nestedLists]():     strings.Repeat("[", depth) + strings.Repeat("]", depth),
			reflect.TypeFor[json.RawMessage](): strings.Repeat("[", depth) + strings.Repeat("]", depth),
			reflect.TypeFor[nestedMaps]():      strings.Repeat(`{"a":`, depth) + "null" + strings.Repeat("}", depth),
			reflect.TypeFor[tree]():            strings.Repeat(`{"Next":`, depth) + "null" + strings.Repeat("}", depth),
		} {
			if err := differs(jsonCodec{}.Unmarshal, typ, []byte(data)); err != nil {
				t.Errorf("at depth %d: %v", depth, err)
			}
		}
	}
}

func TestCodecUsesGoccyForCommonTypes(t *testing.T) {
	for _, typ := range slices.Concat(scalarTypes, namedTypes, typesOf(smallParts{})) {
		if !isFast(typ) {
			t.Errorf("%v is left to encoding/json", typ)
		}
	}
}

// If goccy comes to agree about one of these, decodesAlike can lose a rule.
func TestCodecAvoidsGoccyWhereItDiffers(t *testing.T) {
	type euro struct {
		N int `json:"€"`
	}
	type flattened struct {
		Inner struct{ N int } `json:",embed"`
	}
	for typ, data := range map[reflect.Type]string{
		reflect.TypeFor[float32]():              `7.038531e-26`,
		reflect.TypeFor[euro]():                 `{"€":1}`,
		reflect.TypeFor[flattened]():            `{"N":1}`,
		reflect.TypeFor[struct{ B []byte }]():   `{"B":"YQ==","b":null}`,
		reflect.TypeFor[goccyonly.Contextual](): `{"N":1}`,
		reflect.TypeFor[keptText]():             `"text"`,
	} {
		if err := differs(jsonCodec{}.Unmarshal, typ, []byte(data)); err != nil {
			t.Error(err)
		}
		// A pool may drop its buffer, and often does under the race detector.
		agrees := true
		for range 100 {
			agrees = agrees && differs(goccy.Unmarshal, typ, []byte(data)) == nil
		}
		if agrees {
			t.Errorf("goccy decodes %v from %s as encoding/json does", typ, data)
		}
	}
}

type smallParts struct {
	Text, Escaped string
	Raw           json.RawMessage
	Number        json.Number
	Map           map[string]string
	List          []string
}

// The memory budget counts what a value reaches, and not a buffer that its strings are part of.
func TestCodecValuesShareNothingWithTheirInput(t *testing.T) {
	const count, padding = 64, 1 << 20
	const parts = `"Text":"text","Escaped":"a\nb","Raw":[1],"Number":12,"Map":{"k":"v"},"List":["a"]}`
	want := smallParts{"text", "a\nb", []byte("[1]"), "12", map[string]string{"k": "v"}, []string{"a"}}
	liveBytes := func() int64 {
		runtime.GC()
		runtime.GC() // the second empties the pools
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, values := liveBytes(), make([]smallParts, count)
	for i := range values {
		// Each is longer than the last, so that it needs a buffer of its own.
		data := []byte(`{"unknown":"` + strings.Repeat("x", padding+i<<10) + `",` + parts)
		if err := (jsonCodec{}).Unmarshal(data, &values[i]); err != nil {
			t.Fatal(err)
		}
		clear(data)
	}
	if kept := liveBytes() - before; kept > count*padding/8 {
		t.Errorf("%d small values keep %d bytes alive", count, kept)
	}
	for _, got := range values {
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("after its input was cleared, a value is %+v", got)
		}
	}
}

// Each type is new, so the goroutines also race to compile its decoder.
func TestCodecDecodesConcurrently(t *testing.T) {
	for n := range 20 {
		typ := reflect.ArrayOf(100+n, reflect.TypeFor[tree]())
		var all sync.WaitGroup
		for g := range 8 {
			all.Go(func() {
				data := fmt.Appendf(nil, `[{"Name":"%d","by_name":{"%[1]d":{}},"Children":[%s{"Name":"%[1]d"}]}]`, g, strings.Repeat("{},", 70))
				if err := differs(jsonCodec{}.Unmarshal, typ, data); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
	}
}
