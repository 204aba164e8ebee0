package envelope

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// compressFrom is the smallest payload that is compressed. A smaller one fits a
// few packets as it is, and decompressing would slow each of its reads.
const compressFrom = 4 << 10

// Both constructors fail only on a bad option. The envelope has its own checksum.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(4))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
		return d
	})
)

func appendPayload(data, payload []byte) (_ []byte, compressed bool) {
	if len(payload) >= compressFrom {
		packed := encoder().EncodeAll(payload, binary.AppendUvarint(data, uint64(len(payload))))
		if len(packed) < len(data)+len(payload) {
			return packed, true
		}
	}
	return append(data, payload...), false
}

// decompress stops at size bytes, whatever the frames claim.
func decompress(packed []byte, size int) ([]byte, error) {
	payload, err := decoder().DecodeAll(packed, make([]byte, 0, size))
	switch {
	case err != nil:
		return nil, fmt.Errorf("it cannot be decompressed: %w", err)
	case len(payload) != size:
		return nil, errMalformed
	}
	return payload, nil
}
