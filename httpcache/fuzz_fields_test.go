package httpcache

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dunglas/httpsfv"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/language"

	"github.com/larder-cache/larder/internal/engine"
)

// received returns the lines of a text as net/http would hand them over, or nil if it would refuse them.
func received(text string) (lines []string) {
	for line := range strings.SplitSeq(text, "\n") {
		if !httpguts.ValidHeaderFieldValue(line) {
			return nil
		}
		lines = append(lines, strings.Trim(line, " \t"))
	}
	return lines
}

// The grammar of RFC 9110, 5.6.
const (
	tokenSyntax  = "[-!#$%&'*+.^_`|~0-9A-Za-z]+"
	quotedSyntax = `"(?:[^"\\]|\\.)*"`
)

var directiveSyntax = regexp.MustCompile(`^(` + tokenSyntax + `)(?:=(` + tokenSyntax + `|` + quotedSyntax + `))?[ \t]*(?:,|$)`)

// matchList returns the submatches of each member, and whether all of the lines are made of such members.
func matchList(member *regexp.Regexp, lines []string) (matches [][]string, ok bool) {
	for _, line := range lines {
		for line = strings.TrimLeft(line, " \t,"); line != ""; line = strings.TrimLeft(line, " \t,") {
			match := member.FindStringSubmatch(line)
			if match == nil {
				return nil, false
			}
			matches, line = append(matches, match), line[len(match[0]):]
		}
	}
	return matches, true
}

var digitsSyntax = regexp.MustCompile(`^(?:([0-9]+)|"([0-9]+)")$`)

func FuzzCacheControl(f *testing.F) {
	f.Add("public, Max-Age=60, s-maxage=\"5\"\nmax-age=1, stale-if-error=99999999999999999999")
	f.Add(`no-cache="a, private", x="\", no-store", must-revalidate, max-age=-1`)
	f.Add("public; private ,, max-age = 5")
	f.Fuzz(func(t *testing.T, text string) {
		lines := received(text)
		got := parseDirectives(lines)
		if matches, ok := matchList(directiveSyntax, lines); ok {
			var want directives
			for _, match := range slices.Backward(matches) {
				if flag, duration := want.field(strings.ToLower(match[1])); flag != nil {
					*flag = true
				} else if duration != nil {
					*duration = seconds{present: true}
					if digits := digitsSyntax.FindStringSubmatch(match[2]); digits != nil {
						n, _ := strconv.ParseUint(digits[1]+digits[2], 10, 64)
						duration.value = time.Duration(min(n, maxSeconds)) * time.Second
					}
				}
			}
			if got != want {
				t.Fatalf("%q is read as %+v; want %+v", lines, got, want)
			}
		}

		// However malformed it is, making it private changes nothing else that it says.
		private, want := privateControl(lines), got
		want.private, want.public, want.proxyRevalidate, want.sMaxAge = true, false, false, seconds{}
		if want.noCache = want.noCache || private == askEachTime; parseDirectives([]string{private}) != want {
			t.Fatalf("%q is made private as %q", lines, private)
		}
		h := http.Header{"Cache-Control": lines}
		if keepPrivate(h); !isPrivate(h) {
			t.Fatalf("%q is kept private as %q", lines, h["Cache-Control"])
		}
	})
}

// Where a targeted field is written as Cache-Control would be, it means the same.
func FuzzTargetedControl(f *testing.F) {
	f.Add("max-age=60, stale-if-error=999999999999999\nprivate=\"a\", no-store")
	f.Add("max-age=1.5, public=?0")
	f.Add("max-age=1;a, no-cache=(a b), max-age=-2")
	f.Fuzz(func(t *testing.T, text string) {
		lines := received(text)
		got, ok := parseTargeted(lines)
		if !ok {
			if got != (directives{}) {
				t.Fatalf("%q is ignored, but says %+v", lines, got)
			}
			return
		}
		dictionary, _ := httpsfv.UnmarshalDictionary(lines)
		canonical, err := httpsfv.Marshal(dictionary)
		if _, plain := matchList(directiveSyntax, []string{canonical}); err == nil && plain && got != parseDirectives([]string{canonical}) {
			t.Fatalf("%q is read as %+v, unlike the Cache-Control %q", lines, got, canonical)
		}
	})
}

func FuzzVary(f *testing.F) {
	f.Add("accept-language, X-A\nx-a", "a, b", "a\nb")
	f.Add("*", `"a, b"`, `"a,b"`)
	f.Add(`"a, B`, "a,", "a")
	f.Fuzz(func(t *testing.T, vary, one, other string) {
		lines := received(vary)
		names := parseVary(lines)
		for name := range strings.SplitSeq(strings.Join(lines, ","), ",") {
			if name = http.CanonicalHeaderKey(trim(name)); name != "" && !names.matchesNothing() && !slices.Contains(names, name) {
				t.Fatalf("%q is read as %q", lines, names)
			}
		}
		if with := parseVary([]string{varyWith(lines, []string{"Origin"})}); with.matchesNothing() != names.matchesNothing() ||
			(!with.matchesNothing() && (!slices.Contains(with, "Origin") || !slices.Equal(with.without("Origin"), names.without("Origin")))) {
			t.Fatalf("%q with Origin is %q", lines, with)
		}

		// Two requests share a variant only if their values differ in no more than white space, and credentials not even in that.
		a, b := received(one), received(other)
		bare := func(lines []string) string {
			return strings.NewReplacer(" ", "", "\t", "").Replace(strings.Join(lines, ","))
		}
		for name, alike := range map[string]bool{"X-A": bare(a) == bare(b), "Authorization": slices.Equal(a, b)} {
			variant := func(lines []string) string {
				q := request{Request: &http.Request{Header: http.Header{name: lines}}}
				return string(q.appendVariant(nil, varyNames{name}))
			}
			if !alike && variant(a) == variant(b) {
				t.Fatalf("%q and %q are one variant of %s", a, b, name)
			}
		}
	})
}

var codingSyntax = regexp.MustCompile(`^(` + tokenSyntax + `)(?:[ \t]*;[ \t]*[qQ]=(0(?:\.[0-9]{0,3})?|1(?:\.0{0,3})?))?[ \t]*(?:,|$)`)

func FuzzAcceptEncoding(f *testing.F) {
	f.Add("gzip, deflate, br")
	f.Add("GZIP ; q=0.5, br;q=0\n*;q=0.7")
	f.Add("zstd;q=NaN, ;q=1, br;q=-1")
	f.Fuzz(func(t *testing.T, text string) {
		lines := received(text)
		accepts, prefers := parseAcceptEncoding(lines)
		if sent, _ := parseAcceptEncoding([]string{accepts.header()}); sent != accepts || prefers == 0 || prefers&^accepts != 0 {
			t.Fatalf("%q accepts %04b and prefers %04b, and the origin is told %04b", lines, accepts, prefers, sent)
		}
		matches, ok := matchList(codingSyntax, lines)
		weights := map[string]float64{}
		for _, match := range matches {
			if weights[strings.ToLower(match[1])] = 1; match[2] != "" {
				weights[strings.ToLower(match[1])], _ = strconv.ParseFloat(match[2], 64)
			}
		}
		weight := func(c coding) float64 {
			if w, named := weights[codingNames[c]]; named {
				return w
			}
			return weights["*"]
		}
		for c := gzipCoding; ok && c < codingCount; c++ {
			if accepts.has(c) != (weight(c) > 0) || weight(c) > weight(prefers.best()) {
				t.Fatalf("%q accepts %04b and prefers %04b", lines, accepts, prefers)
			}
		}
	})
}

func FuzzAcceptLanguage(f *testing.F) {
	f.Add("de-CH, en;q=0.5\npt")
	f.Add("x-, fr;q=0, *;q=2, " + strings.Repeat("hi,", 100))
	supported := []string{"en", "de", "pt-BR"}
	l, err := newLanguages(supported)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		lines := received(text)
		chosen := l.choose(lines)
		// A gateway in front of the middleware chooses first, and the two must agree.
		if !slices.Contains(supported, chosen) || l.choose([]string{chosen}) != chosen {
			t.Fatalf("%q gets %q", lines, chosen)
		}
		asked := strings.Join(lines, ",")
		if tags, _, _ := language.ParseAcceptLanguage(asked); len(tags) > 0 && len(asked) <= maxLanguageHeader &&
			slices.Contains(supported, tags[0].String()) && !strings.Contains(strings.ToLower(asked), "nan") && chosen != tags[0].String() {
			t.Fatalf("%q gets %q; want %v", lines, chosen, tags[0])
		}
	})
}

func FuzzCookies(f *testing.F) {
	f.Add("_ga=1; session=\"a b\"\n_hjId = 2;; flag")
	f.Add("_ga=1, session=2")
	f.Add("_ga_a session=2; _gid=a=b")
	f.Fuzz(func(t *testing.T, text string) {
		lines := received(text)
		var names []string
		for name := range cookies(lines) {
			names = append(names, name)
		}
		for _, cookie := range (&http.Request{Header: http.Header{"Cookie": lines}}).Cookies() {
			if !slices.Contains(names, cookie.Name) {
				t.Fatalf("net/http finds %s in %q, which is read as %q", cookie.Name, lines, names)
			}
		}
		// A request that passes for anonymous has no other cookie, even for a server that splits at more than semicolons.
		for part := range strings.FieldsFuncSeq(strings.Join(lines, ";"), func(c rune) bool { return strings.ContainsRune(";, \t", c) }) {
			if name, _, valued := strings.Cut(part, "="); valued && name != "" && onlyAnalytics(lines) && !isAnalytics(name, "") {
				t.Fatalf("%q passes for anonymous, with %s", lines, name)
			}
		}
	})
}

// What is left out of the key holds no host or scheme, even for a parser that knows nothing of quotes.
func FuzzForwarded(f *testing.F) {
	f.Add(`for=192.0.2.1;Host=a.example, By="[::1]";proto=https`)
	f.Add(`for="a;host=b", for="\", proto=c`)
	naive := func(line string) (pairs []string) {
		for pair := range strings.FieldsFuncSeq(line, func(c rune) bool { return c == ',' || c == ';' }) {
			if key, _, valued := strings.Cut(trim(pair), "="); valued && !isOneOf(key, "for", "by") {
				pairs = append(pairs, trim(pair))
			}
		}
		return pairs
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, line := range received(text) {
			kept := string(appendForwarded(nil, []string{line}))
			if !slices.Equal(naive(kept), naive(line)) || string(appendForwarded(nil, []string{kept})) != kept {
				t.Fatalf("%q is keyed as %q", line, kept)
			}
		}
	})
}

// Nothing that an upstream cache wrote changes how Larder's own member is read back.
func FuzzCacheStatus(f *testing.F) {
	f.Add("cdn; hit\nlarder; fwd=stale; detail=unconfirmed", int32(-3), uint16(503), true)
	f.Add(`a; key="b, larder; degraded`, int32(60), uint16(0), false)
	f.Fuzz(func(t *testing.T, upstream string, ttl int32, originStatus uint16, stale bool) {
		want := outcome{status: engine.Hit, timed: true, ttl: time.Duration(ttl) * time.Second, originStatus: int(originStatus)}
		if stale {
			want.status, want.forward, want.detail, want.collapsed, want.degraded = engine.Stale, forwardStale, detailExpired, true, true
		}
		h := http.Header{"Cache-Status": received(upstream)}
		if got := readOutcome(h); got.status != engine.Bypass {
			t.Fatalf("%q without X-Cache is read as %+v", h, got)
		}
		if want.stamp(h); readOutcome(h) != want {
			t.Fatalf("%q is read as %+v; want %+v", h, readOutcome(h), want)
		}
	})
}
