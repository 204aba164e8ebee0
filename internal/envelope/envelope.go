// Package envelope is the format of an entry in a store. docs/formats.md gives its layout.
package envelope

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
)

// Version is the first byte of every envelope that is written.
const Version = 1

// An Envelope is an encoded value and all that is needed to judge it.
type Envelope struct {
	// ID tells this write from others to the same key.
	ID uint32
	// Epoch names the ledger in which Stamp is a position.
	Epoch, Stamp uint64

	// Born is when the origin produced the value, by the writer's clock.
	Born     time.Time
	LoadTime time.Duration

	MaxAge, StaleWhileRevalidate, StaleIfError, Keep, RefreshAhead time.Duration
	// Period is MaxAge before jitter.
	Period time.Duration

	// Expired is set if a soft invalidation has cut MaxAge short.
	Expired   bool
	NotFound  bool
	Validator string
	// Tags leaves out those that the key implies.
	Tags    []string
	Payload []byte

	// compressed is the payload, of expandedSize bytes, from Open until Expand.
	compressed   []byte
	expandedSize int
}

const (
	flagCompressed = 1 << iota
	flagNotFound
	flagExpired
	knownFlags = flagCompressed | flagNotFound | flagExpired
)

// The version, the checksum and the flags come first.
const (
	checksumAt = 1
	flagsAt    = 5
)

// tagBytes is the memory that even an empty tag, one byte in the store, takes once it is decoded.
const tagBytes = 16

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers the key, so that a store that returns another key's value is found out.
func checksum(key string, data []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, data[flagsAt:])
}

func (e *Envelope) durations() []*time.Duration {
	return []*time.Duration{&e.LoadTime, &e.MaxAge, &e.StaleWhileRevalidate, &e.StaleIfError, &e.Keep, &e.RefreshAhead, &e.Period}
}

// Encode returns the bytes to store under key. It refuses what Decode would refuse.
func (f *Format) Encode(key string, e *Envelope) ([]byte, error) {
	var flags byte
	if e.Expired {
		flags |= flagExpired
	}
	if e.NotFound {
		flags |= flagNotFound
	}
	data := append(make([]byte, flagsAt, 128+min(len(e.Payload), compressFrom)), flags)
	data[0] = Version
	data = binary.LittleEndian.AppendUint32(data, e.ID)
	data = binary.LittleEndian.AppendUint64(data, e.Epoch)
	data = binary.AppendUvarint(data, e.Stamp)
	data = binary.AppendUvarint(data, uint64(e.Born.UnixMicro()))
	for _, d := range e.durations() {
		// A negative duration would be read back as the longest one.
		data = binary.AppendUvarint(data, uint64(max(0, d.Microseconds())))
	}
	data = binary.AppendUvarint(appendText(data, e.Validator), uint64(len(e.Tags)))
	for _, tag := range e.Tags {
		data = appendText(data, tag)
	}
	if size := max(len(data)+len(e.Payload), len(e.Tags)*tagBytes); size > f.limit {
		return nil, tooLarge(uint64(size), f.limit)
	}
	data, compressed := f.appendPayload(data, e.Payload)
	if compressed {
		data[flagsAt] |= flagCompressed
	}
	binary.LittleEndian.PutUint32(data[checksumAt:], checksum(key, data))
	return data, nil
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

func tooLarge(size uint64, limit int) error {
	return fmt.Errorf("it is %d bytes, and the limit is %d", size, limit)
}

var errMalformed = errors.New("it is malformed")

// Decode reads what a store holds under key. The payload may share data's memory.
func (f *Format) Decode(key string, data []byte) (*Envelope, error) {
	e, err := f.Open(key, data)
	if err == nil {
		err = f.Expand(e)
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

// Expand gives an envelope from Open its payload.
func (f *Format) Expand(e *Envelope) (err error) {
	if e.compressed != nil {
		e.Payload, err = f.decompress(e.compressed, e.expandedSize)
		e.compressed, e.expandedSize = nil, 0
	}
	return err
}

// Open is the quick part of Decode: it reads all but a compressed payload.
func (f *Format) Open(key string, data []byte) (*Envelope, error) {
	switch {
	case len(data) > f.limit:
		return nil, tooLarge(uint64(len(data)), f.limit)
	case len(data) <= flagsAt:
		return nil, errMalformed
	case data[0] != Version:
		return nil, fmt.Errorf("its format is version %d, and this release reads version %d", data[0], Version)
	case binary.LittleEndian.Uint32(data[checksumAt:]) != checksum(key, data):
		return nil, errors.New("its checksum is wrong")
	}
	flags, r := data[flagsAt], reader{rest: data[flagsAt+1:]}
	e := &Envelope{NotFound: flags&flagNotFound != 0, Expired: flags&flagExpired != 0}
	if fixed := r.bytes(12); fixed != nil {
		e.ID, e.Epoch = binary.LittleEndian.Uint32(fixed), binary.LittleEndian.Uint64(fixed[4:])
	}
	e.Stamp = r.number()
	e.Born = time.UnixMicro(int64(r.number()))
	for _, d := range e.durations() {
		*d = time.Duration(min(r.number(), maxMicroseconds)) * time.Microsecond
	}
	e.Validator = r.text()
	tags := r.number()
	if tags > uint64(f.limit/tagBytes) {
		return nil, fmt.Errorf("it has %d tags, too many for the limit of %d bytes", tags, f.limit)
	}
	for ; tags > 0 && !r.failed; tags-- {
		e.Tags = append(e.Tags, r.text())
	}
	var size uint64
	if flags&flagCompressed != 0 {
		size = r.number()
	}
	if r.failed || flags&^knownFlags != 0 {
		return nil, errMalformed
	}
	if flags&flagCompressed == 0 {
		e.Payload = r.rest
		return e, nil
	}
	if size > uint64(f.limit) {
		return nil, tooLarge(size, f.limit)
	}
	e.compressed, e.expandedSize = r.rest, int(size)
	return e, nil
}

const maxMicroseconds = (1<<63 - 1) / 1000

// A reader returns zeros once its input has run out.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) number() uint64 {
	n, length := binary.Uvarint(r.rest)
	if length <= 0 {
		r.failed = true
		return 0
	}
	r.rest = r.rest[length:]
	return n
}

func (r *reader) bytes(n uint64) (b []byte) {
	if n > uint64(len(r.rest)) {
		r.failed = true
		return nil
	}
	b, r.rest = r.rest[:n], r.rest[n:]
	return b
}

func (r *reader) text() string { return string(r.bytes(r.number())) }
