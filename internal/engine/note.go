package engine

import (
	"context"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/protect"
)

// A note tells the nodes that wait for a lock how a load ended without a value for
// them. They would otherwise find that out by loading, one after another.
type note struct {
	owner string
	kind  noteKind
	// text is the codec's account of a failure.
	text string
}

type noteKind byte

const (
	// noteAlone has the waiters load side by side.
	noteAlone  noteKind = 'a'
	noteFailed noteKind = 'f'

	noteLifetime = 2 * time.Second
	maxNoteText  = 512
)

func (n note) encode() []byte {
	return []byte(string(n.kind) + n.owner + " " + strings.ToValidUTF8(n.text[:min(len(n.text), maxNoteText)], ""))
}

func parseNote(data string) (n note, ok bool) {
	head, text, ok := strings.Cut(data, " ")
	if !ok || head == "" {
		return n, false
	}
	return note{owner: head[1:], kind: noteKind(head[0]), text: text}, true
}

func (n note) failure(codec *Codec) error {
	if n.kind != noteFailed {
		return nil
	}
	return codec.UnpackError(n.text)
}

// noteFor returns what to tell other nodes of a load that fails with err, which may be nil.
func (l *Load) noteFor(err error) note {
	if err != nil && !l.Exclusive() && !l.ruledOut.Load() {
		var text string
		var ok bool
		// It asks the application what the error means.
		if protect.Call(func() error { text, ok = l.codec.PackError(err); return nil }) == nil && ok {
			return note{kind: noteFailed, text: text}
		}
	}
	return note{kind: noteAlone}
}

// A RemoteError is the failure of another node's load, which this one waited for.
// Only its text travels, with what that node's query made of it.
type RemoteError struct {
	Text                     string
	Stale, Fallback, Timeout bool
}

func (e *RemoteError) Error() string { return "larder: the load failed on another node: " + e.Text }

// Is keeps a timeout recognisable.
func (e *RemoteError) Is(target error) bool {
	return e.Timeout && target == context.DeadlineExceeded
}

// Pack returns the text that UnpackRemoteError reads.
func (e *RemoteError) Pack() string {
	flags := []byte("---")
	for i, set := range [...]bool{e.Stale, e.Fallback, e.Timeout} {
		if set {
			flags[i] = '+'
		}
	}
	return string(flags) + e.Text
}

// UnpackRemoteError returns nil for a text that Pack did not write.
func UnpackRemoteError(text string) error {
	if len(text) < 3 {
		return nil
	}
	return &RemoteError{Text: text[3:], Stale: text[0] == '+', Fallback: text[1] == '+', Timeout: text[2] == '+'}
}
