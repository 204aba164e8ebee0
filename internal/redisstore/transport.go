package redisstore

import (
	"context"
	"errors"
	"strings"
)

// A Transport reaches the server.
type Transport interface {
	// Conn returns the way to send a lane's commands, or says why there is none. It does not block.
	Conn(lane Lane) (Conn, error)

	// Subscribe calls receive with an empty message once it has subscribed, and then with each
	// message, until ctx is done or it fails. The channel is also the name of a key.
	Subscribe(ctx context.Context, channel string, receive func(message string)) error
}

// A Lane is a kind of traffic that should not queue behind another.
type Lane int

const (
	// Values is for commands that may carry large values.
	Values Lane = iota
	// Control is for small commands that keep leases and locks alive.
	Control
)

// A Conn sends commands.
type Conn interface {
	// Sharded reports whether the keys of a command must share a hash slot.
	Sharded() bool

	// Do sends each command once, in any order, and returns a reply for each. It returns
	// when ctx is done, and may go on reading the commands afterwards.
	Do(ctx context.Context, commands []Command) ([]Reply, error)
}

// A Command is sent as its head, its keys and its arguments.
type Command struct {
	Head, Keys, Args []string

	script *script
}

// A Reply is the answer to a Command.
type Reply struct {
	// Values holds a string, or the strings of an array. A null is nil, and an empty string is not.
	Values [][]byte
	Err    error
}

// A ServerError is an error that the server sent, such as "OOM command not allowed".
type ServerError string

func (e ServerError) Error() string { return string(e) }

// HasCode reports whether err is a ServerError that begins with one of the codes.
func HasCode(err error, codes ...string) bool {
	text, ok := errors.AsType[ServerError](err)
	for _, code := range codes {
		if ok && strings.HasPrefix(string(text), code) {
			return true
		}
	}
	return false
}

// ErrReply is the error for a reply of the wrong shape.
var ErrReply = errors.New("unexpected reply from the server")
