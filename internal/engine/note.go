package engine

import (
	"context"
	"encoding/json"
	"time"

	"github.com/larder-cache/larder/internal/protect"
)

// A note tells the nodes that wait for a lock how a load ended without a value for
// them. They would otherwise find that out by loading, one after another.
type note struct {
	Owner string   `json:"owner"`
	Kind  noteKind `json:"kind"`
	// Text is the codec's account of a failure, and Tags are the load's, for whatever is built on that.
	Text string   `json:"text,omitempty"`
	Tags [][]byte `json:"tags,omitempty"`
}

type noteKind string

const (
	// noteAlone has the waiters load side by side.
	noteAlone  noteKind = "alone"
	noteFailed noteKind = "failed"

	noteLifetime = 2 * time.Second
	maxNoteText  = 512
)

func (n note) encode() []byte {
	data, _ := json.Marshal(n) // it has only strings
	return data
}

func parseNote(data string) (n note, ok bool) {
	ok = data != "" && json.Unmarshal([]byte(data), &n) == nil
	return n, ok
}

func (n note) failure(codec *Codec) error {
	if n.Kind != noteFailed {
		return nil
	}
	return codec.UnpackError(n.Text)
}

// noteFor returns what to tell other nodes of a load that fails with err, which may be nil.
func (l *Load) noteFor(err error) note {
	if IsHeldBack(err) {
		return note{} // the next node's need may be greater, and it shares the budget
	}
	n, ok, tags := note{Kind: noteFailed}, false, l.trace.Tags()
	if err != nil && !l.Exclusive() && !l.ruledOut.Load() && len(tags) <= maxCopiedTags && l.trace.basesSoFar() == nil {
		// It asks the application what the error means.
		_ = protect.Call(func() error { n.Text, ok = l.codec.PackError(err); return nil })
	}
	if !ok {
		return note{Kind: noteAlone}
	}
	for _, tag := range tags {
		n.Tags = append(n.Tags, []byte(tag))
	}
	n.Text = n.Text[:min(len(n.Text), maxNoteText)]
	return n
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
