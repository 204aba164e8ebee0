package httpcache

import (
	"bytes"
	"io"
	"runtime"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// A coder compresses and decompresses whole bodies, a few at a time: each job
// holds a core, a compressor's tables and a second copy of the body.
type coder struct {
	slots      chan struct{}
	maxDecoded int64
}

func newCoder(maxDecoded int64) *coder {
	return &coder{slots: make(chan struct{}, min(runtime.GOMAXPROCS(0), 4)), maxDecoded: maxDecoded}
}

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// A request waits for these, so the levels are the middling ones. The windows
// are well inside the 8 MB that browsers allow (RFC 9659).
var compressors = [codingCount]sync.Pool{
	gzipCoding: {New: func() any { return gzip.NewWriter(nil) }},
	zstdCoding: {New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)) // fails only on a bad option
		return w
	}},
	brotliCoding: {New: func() any { return brotli.NewWriterOptions(nil, brotli.WriterOptions{Quality: 5, LGWin: 20}) }},
}

// encode returns nil if the result would be no smaller.
func (k *coder) encode(plain []byte, c coding) []byte {
	k.slots <- struct{}{}
	defer func() { <-k.slots }()
	w := compressors[c].Get().(compressor)
	defer compressors[c].Put(w)
	var out bytes.Buffer
	w.Reset(&out)
	if _, err := w.Write(plain); err != nil || w.Close() != nil || out.Len() >= len(plain) {
		return nil
	}
	encoded := bytes.Clone(out.Bytes())
	out = bytes.Buffer{} // the pooled writer still points at it
	return encoded
}

// decode returns nil if the body is damaged or decodes to more than the object limit.
func (k *coder) decode(encoded []byte, c coding) []byte {
	k.slots <- struct{}{}
	defer func() { <-k.slots }()
	var r io.Reader
	var err error
	switch source := bytes.NewReader(encoded); c {
	case gzipCoding:
		r, err = gzip.NewReader(source)
	case zstdCoding:
		var d *zstd.Decoder
		if d, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20)); err == nil {
			defer d.Close()
		}
		r = d
	default:
		r = brotli.NewReader(source)
	}
	if err != nil {
		return nil
	}
	plain, err := io.ReadAll(io.LimitReader(r, k.maxDecoded+1))
	if err != nil || int64(len(plain)) > k.maxDecoded {
		return nil
	}
	return plain
}
