package envelope

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// compressFrom is the smallest payload that is compressed. A smaller one fits a
// few packets as it is, and decompressing would slow each of its reads.
const compressFrom = 4 << 10

// A Format reads and writes envelopes. Each cache has its own: zstd's coders hold
// channels, which could not be shared between two testing/synctest bubbles.
type Format struct {
	// limit is the most bytes that an envelope may have, with its payload uncompressed.
	limit   int
	encoder func() *zstd.Encoder
	decoder func() *zstd.Decoder
}

// NewFormat returns a Format that refuses envelopes of more than limit bytes before compression.
func NewFormat(limit int) *Format {
	// Both constructors fail only on a bad option. The envelope has its own checksum.
	return &Format{
		limit: limit,
		encoder: sync.OnceValue(func() *zstd.Encoder {
			e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
				zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(min(4, runtime.GOMAXPROCS(0))))
			return e
		}),
		decoder: sync.OnceValue(func() *zstd.Decoder {
			d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
			return d
		}),
	}
}

func (f *Format) appendPayload(data, payload []byte) (_ []byte, compressed bool) {
	if len(payload) >= compressFrom {
		packed := f.encoder().EncodeAll(payload, binary.AppendUvarint(data, uint64(len(payload))))
		if len(packed) < len(data)+len(payload) {
			return packed, true
		}
	}
	return append(data, payload...), false
}

// decompress stops at size bytes, whatever the frames claim.
func (f *Format) decompress(packed []byte, size int) ([]byte, error) {
	payload, err := f.decoder().DecodeAll(packed, make([]byte, 0, size))
	switch {
	case err != nil:
		return nil, fmt.Errorf("it cannot be decompressed: %w", err)
	case len(payload) != size:
		return nil, errMalformed
	}
	return payload, nil
}
