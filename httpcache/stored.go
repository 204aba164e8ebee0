package httpcache

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/envelope"
)

// This file is the form of a response in a shared store. docs/formats.md gives its layout.

var storeCodec = &engine.Codec{Pack: pack, Unpack: unpack, PackError: packFailure, UnpackError: unpackFailure}

// The first byte of a payload says what follows.
const (
	storedResponse = 'r'
	storedSignpost = 'v'
)

// A storedHead is what an object's header lines do not say.
type storedHead struct {
	Status int `json:"status"`
	// Text gives the lengths of the texts that follow the head, which need not be UTF-8.
	Text        [textCount]int `json:"text"`
	NotModified int            `json:"not_modified"`
	Partial     int            `json:"partial"`
	Vary        varyNames      `json:"vary,omitempty"`
	Allows      credentialSet  `json:"allows,omitempty"`
	Modified    int64          `json:"modified"`

	Recodable      bool `json:"recodable,omitempty"`
	VariesOnCoding bool `json:"varies_on_coding,omitempty"`
	MadeETag       bool `json:"made_etag,omitempty"`
	Sniff          bool `json:"sniff,omitempty"`
	StaleIfError   bool `json:"stale_if_error,omitempty"`

	Ruling *ruling `json:"ruling,omitempty"`
}

const textCount = 6

func (o *object) texts() [textCount]*string {
	return [...]*string{&o.fields, &o.contentType, &o.contentEncoding, &o.etag, &o.varyLine, &o.cacheStatus}
}

func pack(value any, into *envelope.Envelope) error {
	o, ok := value.(*object)
	if !ok {
		into.Payload = append([]byte{storedSignpost}, strings.Join(value.(varyNames), ",")...)
		return nil
	}
	head := storedHead{
		Status: o.status, NotModified: o.notModified, Partial: o.partial, Vary: o.vary, Allows: o.allows, Modified: o.modified.Unix(),
		Recodable: o.recodable, VariesOnCoding: o.variesOnCoding, MadeETag: o.madeETag, Sniff: o.sniff, StaleIfError: o.staleIfError, Ruling: o.ruling,
	}
	size := len(o.body.original)
	for i, text := range o.texts() {
		head.Text[i], size = len(*text), size+len(*text)
	}
	line, err := json.Marshal(head)
	payload := append(append(append(make([]byte, 0, len(line)+2+size), storedResponse), line...), '\n')
	for _, text := range o.texts() {
		payload = append(payload, *text...)
	}
	into.Payload = append(payload, o.body.original...) //nolint:gocritic // payload is not used again
	return err
}

var errMalformed = errors.New("it is not a stored response")

func unpack(from *envelope.Envelope) (engine.Content, error) {
	if names, ok := bytes.CutPrefix(from.Payload, []byte{storedSignpost}); ok {
		vary := varyNames(strings.Split(string(names), ","))
		return engine.Content{Value: vary, Size: vary.size(), Signpost: true}, nil
	}
	payload, ok := bytes.CutPrefix(from.Payload, []byte{storedResponse})
	line, rest, _ := bytes.Cut(payload, []byte{'\n'})
	var head storedHead
	if !ok || json.Unmarshal(line, &head) != nil {
		return engine.Content{}, errMalformed
	}
	o := &object{
		status: head.Status, notModified: head.NotModified, partial: head.Partial, vary: head.Vary, allows: head.Allows,
		modified: time.Unix(head.Modified, 0), recodable: head.Recodable, variesOnCoding: head.VariesOnCoding,
		madeETag: head.MadeETag, sniff: head.Sniff, staleIfError: head.StaleIfError, ruling: head.Ruling,
	}
	for i, text := range o.texts() {
		if head.Text[i] < 0 || head.Text[i] > len(rest) {
			return engine.Content{}, errMalformed
		}
		*text, rest = string(rest[:head.Text[i]]), rest[head.Text[i]:]
	}
	if !storableStatus(o.status) || o.notModified < 0 || o.notModified > o.partial || o.partial > len(o.fields) ||
		!o.hasSoundHead() || (o.status == http.StatusNoContent && len(rest) > 0) {
		return engine.Content{}, errMalformed
	}
	o.coding, _ = parseCoding(o.contentEncoding)
	// Copied, or the body would keep alive whatever else the store read with it.
	o.body, o.length, o.compressible = &body{original: bytes.Clone(rest)}, int64(len(rest)), compressible(o.contentType)
	return engine.Content{Value: o, Size: sizeOf(o), Shared: &o.body.shared}, nil
}

// hasSoundHead reports whether the texts are as newObject makes them. They are sent, and read again, without another look.
func (o *object) hasSoundHead() bool {
	var r ruling
	if o.ruling != nil {
		r = *o.ruling
	}
	values := [...]string{o.contentType, o.contentEncoding, o.etag, o.varyLine, o.cacheStatus, r.Control, ""}
	if r.Edge != nil {
		values[len(values)-1] = r.Edge.Control
	}
	if slices.ContainsFunc(values[:], hasLineBreak) || !areLines(r.Replaced) ||
		!areLines(o.fields[:o.notModified]) || !areLines(o.fields[o.notModified:o.partial]) || !areLines(o.fields[o.partial:]) {
		return false
	}
	for name := range fieldLines(o.fields) {
		// These say where the response ends.
		if isOneOf(name, "Content-Length", "Transfer-Encoding") {
			return false
		}
	}
	return true
}

// areLines reports whether fieldLines can be given a text.
func areLines(text string) bool {
	for line := range strings.Lines(text) {
		line, ended := strings.CutSuffix(line, "\r\n")
		if name, value, named := strings.Cut(line, ": "); !ended || !named || !httpguts.ValidHeaderFieldName(name) || hasLineBreak(value) {
			return false
		}
	}
	return true
}

// packFailure tells other nodes' waiters what this node's are told. They judge it as those do.
func packFailure(err error) (text string, ok bool) {
	failure, ok := errors.AsType[*originError](err)
	if !ok || failure.held != nil { // each node asks its own budget, with its own priority
		return "", false
	}
	return fmt.Sprintf("%d %t", failure.status, failure.anonymous), true
}

func unpackFailure(text string) error {
	number, anonymous, _ := strings.Cut(text, " ")
	status, err := strconv.Atoi(number)
	if err != nil {
		return nil //nolint:nilerr // an unreadable failure is none
	}
	return &originError{status: status, anonymous: anonymous == "true"}
}
