package httpcache

import (
	"bytes"
	"io"
	"runtime"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/larder-cache/larder/internal/engine"
)

// A coder compresses and decompresses whole bodies, a few at a time: each job
// holds a core, a compressor's tables and a second copy of the body.
type coder struct {
	engine     *engine.Engine
	slots      chan struct{}
	maxDecoded int64
}

func newCoder(e *engine.Engine, maxDecoded int64) *coder {
	return &coder{engine: e, slots: make(chan struct{}, min(runtime.GOMAXPROCS(0), 4)), maxDecoded: maxDecoded}
}

// convert decodes a body in the origin's coding if to is identity, and otherwise
// encodes a plain one. It does not try while bodies in flight hold their whole
// share of the memory: each slow client could add a decoded body to them.
func (k *coder) convert(source []byte, origin, to coding) (converted []byte, tried bool) {
	k.slots <- struct{}{}
	defer func() { <-k.slots }()
	if !k.engine.Reserve(int64(len(source))) {
		return nil, false
	}
	defer k.engine.Release(int64(len(source)))
	if to == identity {
		return k.decode(source, origin), true
	}
	return k.encode(source, to), true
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
