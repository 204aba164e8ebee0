package quota_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/larder-cache/larder/internal/quota"
)

const throttled = `{"errors":[{"extensions":{"code":"THROTTLED"}}]}`

func TestEncodedBodies(t *testing.T) {
	for coding, encoder := range map[string]func(io.Writer) io.WriteCloser{
		"gzip": func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"br":   func(w io.Writer) io.WriteCloser { return brotli.NewWriter(w) },
		"zstd": func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		encode := func(plain string) string {
			var encoded bytes.Buffer
			w := encoder(&encoded)
			w.Write([]byte(plain))
			w.Close()
			return encoded.String()
		}
		for _, c := range []struct {
			name, body string
			refused    bool
		}{
			{"whole", encode(throttled), true},
			{"cut short", encode(throttled)[:20], false},
			{"too long once decoded", encode(throttled + strings.Repeat(" ", 5<<20)), false},
		} {
			r := response(200, shop, jsonType+"Content-Encoding: "+coding, c.body)
			if got := quota.Read(r, now); got.Refused != c.refused {
				t.Errorf("%s, %s: %+v", coding, c.name, got)
			}
			if err := iotest.TestReader(r.Body, []byte(c.body)); err != nil {
				t.Errorf("%s, %s: %v", coding, c.name, err)
			}
		}
	}
}

// A source gives its error only once, and notes what is done to it.
type source struct {
	strings.Reader
	err    error
	closed bool
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && s.err != nil {
		err, s.err = s.err, nil
	}
	return n, err
}

func (s *source) Close() error {
	s.closed = true
	return nil
}

func TestTheBodyIsLeftAsItWas(t *testing.T) {
	for _, size := range []int{0, 100, 4 << 20, 4<<20 + 1, 6 << 20} {
		for _, want := range []error{nil, io.ErrUnexpectedEOF} {
			body := strings.Repeat("x", size)
			src := &source{Reader: *strings.NewReader(body), err: want}
			r := response(200, shop, jsonType, "")
			r.Body = src
			quota.Read(r, now)
			if read := size - src.Len(); read > 4<<20+1 || src.closed {
				t.Errorf("%d bytes: read %d of them, closed: %v", size, read, src.closed)
			}
			got, err := io.ReadAll(r.Body)
			r.Body.Close()
			if string(got) != body || !errors.Is(err, want) || !src.closed {
				t.Errorf("%d bytes and %v: got %d and %v, closed: %v", size, want, len(got), err, src.closed)
			}
		}
	}
}

func TestBodiesThatAreNotRead(t *testing.T) {
	for _, c := range []struct {
		status     int
		path, head string
		length     int64
	}{
		{200, "/graphql", "Content-Type: text/event-stream", -1},
		{200, "/graphql", "Content-Type: multipart/mixed; boundary=-", -1},
		{200, "/graphql", "Content-Type: application/x-ndjson", -1},
		{200, "/graphql", "Content-Type: application/stream+json", -1},
		{200, "/graphql", jsonType, 5 << 20},
		{200, "/repos/graphql/graphql", left("core", 1), -1},
		{403, "/", jsonType, -1},
		{429, "/", jsonType, -1},
	} {
		r := response(c.status, c.path, c.head, "")
		src := &source{Reader: *strings.NewReader(throttled)}
		r.Body, r.ContentLength = src, c.length
		if quota.Read(r, now); src.Len() != len(throttled) {
			t.Errorf("read the body of %+v", c)
		}
	}
}
