package httpcache

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/envelope"
)

// served returns net/http's answer to a request for a file.
func served(h http.Header, etag string, content []byte) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	w.Header().Set("Etag", etag)
	http.ServeContent(w, &http.Request{Method: http.MethodGet, Header: h}, "", time.Time{}, bytes.NewReader(content))
	return w
}

var rangeSyntax = regexp.MustCompile(`^bytes=(?:[0-9]{1,17}-[0-9]{0,17}|-[0-9]{1,17})$`)

func FuzzRange(f *testing.F) {
	for _, spec := range []string{"bytes=2-5", "bytes=-3", "bytes=-0", "bytes=10-", "bytes=5-2", "Bytes= 0-1,3-4", "bytes=1-99999999999999999999"} {
		f.Add(spec, uint8(10))
	}
	f.Fuzz(func(t *testing.T, spec string, length uint8) {
		content := make([]byte, length)
		for i := range content {
			content[i] = byte(i)
		}
		r := reply{object: new(object), status: http.StatusOK, body: content, length: int64(length)}
		r.selectRange(received(spec))
		got := parseReply(t, &r)

		// Whatever was asked for, the answer is true to itself.
		from, to, whole := 0, len(content)-1, len(content)
		if _, err := fmt.Sscanf(got.Header.Get("Content-Range"), "bytes %d-%d/%d", &from, &to, &whole); (err == nil) != (r.status == http.StatusPartialContent) ||
			(r.status != http.StatusRequestedRangeNotSatisfiable && (whole != len(content) || !bytes.Equal(r.body, content[from:to+1]))) {
			t.Fatalf("%q of %d bytes gets %d, %q and %v", spec, length, r.status, got.Header, r.body)
		}
		// net/http refuses a range that ends before it starts, where Larder ignores it, and sends an empty suffix.
		want := served(http.Header{"Range": {spec}}, "", content)
		_, unbounded := fmt.Sscanf(spec, "bytes=%d-%d", &from, &to)
		if rangeSyntax.MatchString(spec) && length > 0 && (unbounded != nil || from <= to) && want.Body.Len() > 0 &&
			(want.Code != r.status || want.Header().Get("Content-Range") != got.Header.Get("Content-Range")) {
			t.Fatalf("%q of %d bytes gets %d, %q; want %d, %q", spec, length, r.status, got.Header, want.Code, want.Header())
		}
	})
}

// parseReply holds a reply to being exactly one response, with its own body.
func parseReply(t *testing.T, r *reply) *http.Response {
	t.Helper()
	wire := append(r.appendHead(nil), r.body...)
	rest := bufio.NewReader(bytes.NewReader(wire))
	response, err := http.ReadResponse(rest, nil)
	if err != nil {
		t.Fatalf("%q: %v", wire, err)
	}
	if body, err := io.ReadAll(response.Body); err != nil || !bytes.Equal(body, r.body) || rest.Buffered() > 0 {
		t.Fatalf("%q has the body %q, %v; want %q", wire, body, err, r.body)
	}
	return response
}

var etagSyntax = regexp.MustCompile(`^((?:W/)?"[!#-~]*")[ \t]*(?:,|$)`)

func FuzzETags(f *testing.F) {
	f.Add(`"a", W/"b,\" ,"c"`, `"b,\"`)
	f.Add(`"a~larder-gzip"`, `"a"`)
	f.Add(`W/, "a, b`, `b`)
	f.Fuzz(func(t *testing.T, list, etag string) {
		o := &object{etag: etag}
		listed := o.listedIn(list)
		if listed != 0 && !strings.Contains(list, strings.TrimSuffix(strings.TrimPrefix(etag, "W/"), `"`)) {
			t.Fatalf("%q is found in %q", etag, list)
		}
		if match := etagSyntax.FindStringSubmatch(etag); match == nil || match[1] != etag || strings.Contains(etag+list, codingMark) {
			return
		}
		if _, ok := matchList(etagSyntax, []string{list}); ok &&
			(listed != 0) != (served(http.Header{"If-None-Match": {list}}, etag, nil).Code == http.StatusNotModified) {
			t.Fatalf("net/http differs on whether %q is in %q", etag, list)
		}
		if coded := string(appendCodedETag(nil, etag, gzipCoding)); originETags(coded) != etag || (isStrong(etag) && o.listedIn(coded) != gzipCoding.set()) {
			t.Fatalf("%q does not lead back to %q", coded, etag)
		}
	})
}

func FuzzDate(f *testing.F) {
	for _, date := range []string{"Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-nov-94 08:49:37 gmt", "Sun Nov  6 08:49:37 1994", "Sun, 06 Nov 1994 08:49:37 CET", "0", " GMT"} {
		f.Add(date)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := parseDate(text)
		want, err := http.ParseTime(strings.ToUpper(text))
		if ok && (err != nil || !got.Equal(want)) {
			t.Fatalf("%q is read as %v; net/http says %v, %v", text, got, want, err)
		}
		if again, ok := parseDate(want.UTC().Format(http.TimeFormat)); err == nil && (!ok || again.Unix() != want.Unix()) {
			t.Fatalf("%v comes back as %v", want, again)
		}
	})
}

func packed(t testing.TB, value any) []byte {
	t.Helper()
	var e envelope.Envelope
	if err := pack(value, &e); err != nil {
		t.Fatal(err)
	}
	return e.Payload
}

// Another program may have written the payload. What is taken from it must be safe to send and to revalidate.
func FuzzStoredResponse(f *testing.F) {
	h := http.Header{
		"Cache-Control": {"max-age=60"}, "Content-Language": {"en"}, "Digest": {"a"}, "Content-Type": {"text/plain"}, "Etag": {`"a"`}, "Vary": {"Origin"},
	}
	for _, r := range []*ruling{nil, {Control: "public", Browser: time.Minute, Replaced: "Expires: 0\r\n"}} {
		f.Add(packed(f, newObject(http.StatusOK, h, terms{vary: varyNames{"Origin"}, ruling: r}).with(&body{original: []byte("body")})))
	}
	f.Add(packed(f, varyNames{"Accept", "Origin"}))
	f.Fuzz(func(t *testing.T, payload []byte) {
		content, err := unpack(&envelope.Envelope{Payload: payload})
		if err != nil {
			return
		}
		once := packed(t, content.Value)
		if again, err := unpack(&envelope.Envelope{Payload: once}); err != nil || !bytes.Equal(packed(t, again.Value), once) {
			t.Fatalf("%q was packed as %q, which does not come back: %v", payload, once, err)
		}
		o, ok := content.Value.(*object)
		if !ok {
			return
		}
		o.updatedBy(nil)
		for _, r := range []reply{
			{object: o, status: o.status, coding: o.coding, body: o.body.original, length: o.length},
			{object: o, status: http.StatusNotModified},
			{object: o, status: http.StatusPartialContent, body: []byte("a"), length: 1, whole: 2},
		} {
			// net/http does not refuse a handler's control characters, though its client does.
			if lines := r.lines(); !strings.ContainsFunc(lines, func(c rune) bool { return (c < ' ' && c != '\r' && c != '\n') || c == 0x7f }) {
				parseReply(t, &r)
			}
			r.setFields(http.Header{}, r.lines())
		}
	})
}
