package envelope

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	key   = "shop:product:v1:42"
	limit = 1 << 20
)

var limited, unlimited = NewFormat(limit), NewFormat(math.MaxInt)

func typical(payload []byte) *Envelope {
	return &Envelope{
		ID: 0xfeedbeef, Epoch: 0x0123456789abcdef, Stamp: 1_000_000,
		Born: time.UnixMicro(1_790_000_000_123_456), LoadTime: 250 * time.Millisecond,
		MaxAge: 55 * time.Minute, StaleWhileRevalidate: 23 * time.Hour, StaleIfError: 24 * time.Hour,
		Keep: 2 * time.Hour, RefreshAhead: 5 * time.Minute, Period: time.Hour,
		Tags: []string{"product:42", "shop:7"}, Payload: payload,
	}
}

// fixtures says what the files in testdata/v1 hold. Stores keep such bytes
// across upgrades, so the files are never written again.
func fixtures() map[string]*Envelope {
	plain, notFound := typical([]byte(`{"id":42,"name":"Teapot"}`)), typical(nil)
	plain.Validator, notFound.NotFound, notFound.Tags = `W/"abc"`, true, nil
	return map[string]*Envelope{
		"plain": plain, "not-found": notFound,
		"compressed": typical(bytes.Repeat([]byte(`{"id":42,"name":"Teapot"},`), 400)),
	}
}

func fixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "v1", name+".bin"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func encode(t testing.TB, e *Envelope) []byte {
	t.Helper()
	data, err := unlimited.Encode(key, e)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func same(a, b Envelope) bool {
	payloads := bytes.Equal(a.Payload, b.Payload)
	a.Payload, b.Payload = nil, nil
	return payloads && reflect.DeepEqual(a, b)
}

// sealed returns data with the right checksum, as a faulty writer would leave it.
func sealed(data []byte) []byte {
	data = slices.Clone(data)
	if len(data) >= flagsAt {
		binary.LittleEndian.PutUint32(data[checksumAt:], checksum(key, data))
	}
	return data
}

func noise(r *rand.Rand, n, alphabet int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(r.IntN(alphabet))
	}
	return data
}

func refused(t *testing.T, data []byte, limit int, reason string) {
	t.Helper()
	if e, err := NewFormat(limit).Decode(key, data); e != nil || err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("%d bytes: got an envelope: %t, and error %v; want only an error with %q", len(data), e != nil, err, reason)
	}
}

func TestVersion1IsStillRead(t *testing.T) {
	for name, want := range fixtures() {
		data := fixture(t, name)
		if got, err := limited.Decode(key, data); err != nil || !same(*got, *want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
		// A new compressor may choose other bytes.
		if name != "compressed" && !bytes.Equal(encode(t, want), data) {
			t.Errorf("%s: the layout has changed, and the version has not", name)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for i := range 400 {
		want := &Envelope{
			ID: r.Uint32(), Epoch: r.Uint64(), Stamp: r.Uint64() >> r.IntN(64), Born: time.UnixMicro(int64(r.Uint64()) >> r.IntN(64)),
			Expired: r.IntN(2) == 0, NotFound: r.IntN(2) == 0, Validator: string(noise(r, r.IntN(200), 256)),
			Payload: noise(r, r.IntN(1<<r.IntN(17)), 1<<r.IntN(9)),
		}
		for _, d := range want.durations() {
			*d = time.Duration(r.Int64() >> r.IntN(64)).Truncate(time.Microsecond)
		}
		for range r.IntN(1 << r.IntN(9)) {
			want.Tags = append(want.Tags, string(noise(r, r.IntN(20), 256)))
		}
		if got, err := limited.Decode(key, encode(t, want)); err != nil || !same(*got, *want) {
			t.Fatalf("case %d did not come back: %v", i, err)
		}
	}
}

func TestNoDurationComesBackLonger(t *testing.T) {
	for written, want := range map[time.Duration]time.Duration{
		-time.Second: 0, math.MinInt64: 0, 1999: time.Microsecond, math.MaxInt64: math.MaxInt64 / 1000 * 1000,
	} {
		if got, err := limited.Decode(key, encode(t, &Envelope{MaxAge: written})); err != nil || got.MaxAge != want {
			t.Errorf("%v came back as %+v, %v; want %v", written, got, err, want)
		}
	}
}

func TestCompressionAndOverhead(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 0))
	for _, c := range []struct {
		size, alphabet int
		compressed     bool
	}{{0, 1, false}, {200, 1, false}, {compressFrom - 1, 1, false}, {compressFrom, 1, true}, {100_000, 4, true}, {100_000, 256, false}} {
		data := encode(t, typical(noise(r, c.size, c.alphabet)))
		if compressed := data[flagsAt]&flagCompressed != 0; compressed != c.compressed || len(data) > c.size+100 || (compressed && len(data) > c.size/2) {
			t.Errorf("%+v: %d bytes, compressed: %t", c, len(data), compressed)
		}
	}
}

func TestWhatIsWrittenUnderALimitIsReadUnderIt(t *testing.T) {
	manyTags := &Envelope{Tags: make([]string, 20)}
	for _, e := range []*Envelope{typical(make([]byte, 100)), typical(make([]byte, compressFrom)), manyTags} {
		written := 0
		for limit := len(e.Payload); limit < len(e.Payload)+400; limit++ {
			data, err := NewFormat(limit).Encode(key, e)
			if err != nil {
				continue
			}
			written++
			if _, err := NewFormat(limit).Decode(key, data); err != nil {
				t.Fatalf("limit %d: %v", limit, err)
			}
		}
		if written == 0 || written == 400 {
			t.Errorf("%d of 400 limits allowed a payload of %d bytes", written, len(e.Payload))
		}
	}
	refused(t, fixture(t, "plain"), 50, "the limit is 50")
	refused(t, fixture(t, "compressed"), 5000, "the limit is 5000")
}

// claiming returns a compressed envelope that gives its payload's size as size.
func claiming(t testing.TB, size uint64, frames []byte) []byte {
	data := encode(t, typical(nil))
	data[flagsAt] |= flagCompressed
	return sealed(append(binary.AppendUvarint(data, size), frames...))
}

// zeros returns a zstd frame of 128 KiB blocks that does not declare its size.
func zeros(blocks int, windowLog byte) []byte {
	frame := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3}
	for range blocks {
		frame = append(frame, 0x02, 0x00, 0x10, 0)
	}
	frame[len(frame)-4] |= 1 // the last block
	return frame
}

func TestBombsAreRefusedCheaply(t *testing.T) {
	if e, err := limited.Decode(key, claiming(t, 256<<10, zeros(2, 20))); err != nil || len(e.Payload) != 256<<10 {
		t.Fatalf("a small frame of the same make: %v", err)
	}
	for name, data := range map[string][]byte{
		"honest about its size": claiming(t, 1<<30, zeros(8192, 20)),
		"a size beyond int":     claiming(t, math.MaxUint64, zeros(1, 20)),
		"one long frame":        claiming(t, limit, zeros(8192, 20)),
		"many frames":           claiming(t, limit, bytes.Repeat(zeros(1, 20), 8192)),
		"a huge window":         claiming(t, limit, zeros(8192, 29)),
		"a declared size":       claiming(t, 1000, unlimited.encoder().EncodeAll(make([]byte, 8*limit), nil)),
		"shorter than claimed":  claiming(t, limit, zeros(1, 20)),
		"empty tags":            encode(t, &Envelope{Tags: make([]string, limit-100)}),
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			refused(t, data, limit, "")
			runtime.ReadMemStats(&after)
			if spent := after.TotalAlloc - before.TotalAlloc; spent > 5*limit {
				t.Errorf("refusing it took %d bytes", spent)
			}
		})
	}
}

func TestDamageIsAnError(t *testing.T) {
	for name := range fixtures() {
		data := fixture(t, name)
		for i := range data {
			refused(t, data[:i], limit, "")
			for change := 1; change < 256; change++ {
				damaged := slices.Clone(data)
				damaged[i] ^= byte(change)
				refused(t, damaged, limit, "")
			}
		}
		refused(t, append(data, 0), limit, "checksum")
		if _, err := limited.Decode(key+"3", data); err == nil {
			t.Errorf("%s was read under another key", name)
		}
	}
}

func TestMalformedWithAValidChecksumIsAnError(t *testing.T) {
	// A plain payload has no length, so only the checksum guards its end.
	for _, name := range []string{"compressed", "not-found"} {
		data := fixture(t, name)
		for i := range data {
			refused(t, sealed(data[:i]), limit, "")
		}
	}
	data := fixture(t, "plain")
	data[flagsAt] |= 0x80
	refused(t, sealed(data), limit, "malformed")
	data[0] = Version + 1
	refused(t, sealed(data), limit, "version 2")
}

func FuzzDecode(f *testing.F) {
	for name := range fixtures() {
		data := fixture(f, name)
		f.Add(data)
		for i := flagsAt; i < len(data); i += 7 {
			f.Add(slices.Concat(data[:i], []byte{0xff}, data[i+1:]))
		}
	}
	f.Add(claiming(f, 1000, zeros(100, 20)))
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 1 << 16
		for _, data := range [][]byte{data, sealed(data)} {
			e, err := limited.Decode(key, data)
			if (e == nil) == (err == nil) {
				t.Fatalf("got %v and %v", e, err)
			}
			if err != nil {
				continue
			}
			if again, err := unlimited.Decode(key, encode(t, e)); len(e.Payload) > limit || err != nil || !same(*again, *e) {
				t.Fatalf("%+v came back as %+v, %v", e, again, err)
			}
		}
	})
}
