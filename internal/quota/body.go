package quota

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// maxBody is the most that is read of a body, both before and after decoding.
const maxBody = 4 << 20

// IsJSON is false for every type that streams, such as multipart/mixed and application/x-ndjson.
func IsJSON(h http.Header) bool {
	media, _, _ := strings.Cut(field(h, "Content-Type"), ";")
	media = strings.TrimSpace(media)
	return strings.EqualFold(media, "application/json") ||
		(strings.HasSuffix(media, "+json") && !strings.HasSuffix(media, "stream+json"))
}

// peek returns a JSON body, decoded, or nil if it is of another type, too long
// or damaged. It puts back what it has read.
func peek(r *http.Response) []byte {
	if r.Body == nil || r.Body == http.NoBody || r.ContentLength > maxBody || !IsJSON(r.Header) {
		return nil
	}
	var read bytes.Buffer
	read.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead)
	n, err := read.ReadFrom(io.LimitReader(r.Body, maxBody+1))
	if err == nil && n <= maxBody {
		err = io.EOF
	}
	r.Body = &replay{read: read.Bytes(), err: err, ReadCloser: r.Body}
	if err != io.EOF { //nolint:errorlint // only io.EOF itself is a clean end
		return nil
	}
	return decode(read.Bytes(), field(r.Header, "Content-Encoding"))
}

// A replay is a body whose beginning has already been read.
type replay struct {
	read []byte
	// err followed those bytes. A body need not give its error twice.
	err error
	io.ReadCloser
}

func (b *replay) Read(p []byte) (int, error) {
	if len(b.read) > 0 {
		n := copy(p, b.read)
		if b.read = b.read[n:]; len(b.read) == 0 {
			b.read = nil // the rest may take long to arrive
		}
		return n, nil
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}

func decode(encoded []byte, coding string) []byte {
	var r io.Reader
	switch source := bytes.NewReader(encoded); strings.ToLower(coding) {
	case "", "identity":
		return encoded
	case "gzip", "x-gzip":
		d, err := gzip.NewReader(source)
		if err != nil {
			return nil
		}
		r = d
	case "br":
		r = brotli.NewReader(source)
	case "zstd":
		d, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
		if err != nil {
			return nil
		}
		defer d.Close()
		r = d
	default:
		return nil
	}
	plain, err := io.ReadAll(io.LimitReader(r, maxBody+1))
	if err != nil || len(plain) > maxBody {
		return nil
	}
	return plain
}
