package redisstore

import (
	"context"
	"time"
)

// A cluster answers TRYAGAIN while a slot's keys are on their way between two servers.
const (
	tryAgainPause = 5 * time.Millisecond
	maxRounds     = 200
)

// run sends the commands. It repeats only those that the server says it did not begin,
// so none takes effect twice.
func run(ctx context.Context, conn Conn, commands []Command) ([]Reply, error) {
	replies, err := conn.Do(ctx, commands)
	if err != nil {
		return nil, err
	}
	for range maxRounds {
		var again []Command
		var places []int
		var pause time.Duration
		for i, reply := range replies {
			switch command := commands[i]; {
			case reply.Err == nil:
			case command.script != nil && HasCode(reply.Err, "NOSCRIPT"):
				again, places = append(again, command.script.callWithSource(command.Keys, command.Args)), append(places, i)
			case HasCode(reply.Err, "TRYAGAIN"):
				again, places, pause = append(again, command), append(places, i), tryAgainPause
			}
		}
		if again == nil {
			break
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		answers, err := conn.Do(ctx, again)
		if err != nil {
			return nil, err
		}
		for i, place := range places {
			replies[place] = answers[i]
		}
	}
	return replies, nil
}

// runForText sends a command that answers with one string.
func runForText(ctx context.Context, conn Conn, command Command) (string, error) {
	replies, err := run(ctx, conn, []Command{command})
	if err != nil {
		return "", err
	}
	if err := replies[0].check(1); err != nil {
		return "", err
	}
	return string(replies[0].Values[0]), nil
}

// check returns the reply's error, or another if it does not have n values.
func (r Reply) check(n int) error {
	if r.Err == nil && len(r.Values) != n {
		return ErrReply
	}
	return r.Err
}

// A batch is the items of one call, divided among commands.
type batch[T any] struct {
	groups [][]T
	places [][]int // where each group's items came from; nil if the only group is all of them
}

// divide makes one group or, in a cluster, one for each key. Items of one key stay
// together and in order, which redirections and repeats could not otherwise promise.
func divide[T any](conn Conn, items []T, key func(T) string) batch[T] {
	if len(items) == 1 || !conn.Sharded() {
		return batch[T]{groups: [][]T{items}}
	}
	b := batch[T]{groups: make([][]T, 0, len(items)), places: make([][]int, 0, len(items))}
	groupOf := make(map[string]int, len(items))
	for i, item := range items {
		g, ok := groupOf[key(item)]
		if !ok {
			g = len(b.groups)
			groupOf[key(item)] = g
			b.groups, b.places = append(b.groups, nil), append(b.places, nil)
		}
		b.groups[g], b.places[g] = append(b.groups[g], item), append(b.places[g], i)
	}
	return b
}

// place is the index in the call of item i of a group.
func (b batch[T]) place(group, i int) int {
	if b.places == nil {
		return i
	}
	return b.places[group][i]
}

// run sends a command for each group.
func (b batch[T]) run(ctx context.Context, conn Conn, command func([]T) Command) ([]Reply, error) {
	commands := make([]Command, len(b.groups))
	for g, group := range b.groups {
		commands[g] = command(group)
	}
	return run(ctx, conn, commands)
}
