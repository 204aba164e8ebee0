//go:build linux

package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/larder-cache/larder"
)

func TestJudge(t *testing.T) {
	var b board
	for q := range queries {
		b.items[1].gone[q].Store(uint64(newFloor(5, callDelete, 0)))
		b.items[1].expired[q].Store(uint64(newFloor(7, callExpire, 0)))
	}
	answer := func(status larder.Status, cause error, version uint64) larder.Result[value] {
		return larder.Result[value]{Status: status, Cause: cause, Value: newValue(1, version)}
	}
	page := func(inner uint64) larder.Result[value] {
		return larder.Result[value]{Status: larder.Hit, Value: value{Versions: [maxParts]uint64{9, inner}, Padding: padding}}
	}
	for _, c := range []struct {
		name   string
		key    key
		result larder.Result[value]
		broken string
	}{
		{"the newest version", key{lenient, 1}, answer(larder.Hit, nil, 7), ""},
		{"an expired hit", key{lenient, 1}, answer(larder.Hit, nil, 6), "promise 1"},
		{"an expired miss", key{lenient, 1}, answer(larder.Miss, nil, 6), "promise 1"},
		{"expired and stale", key{lenient, 1}, answer(larder.Stale, larder.ErrExpired, 5), ""},
		{"invalidated and stale", key{lenient, 1}, answer(larder.Stale, larder.ErrExpired, 4), "promise 1"},
		{"invalidated and unconfirmed", key{lenient, 1}, answer(larder.Stale, fmt.Errorf("inner: %w", larder.ErrUnconfirmed), 4), ""},
		{"an unconfirmed hit", key{lenient, 1}, answer(larder.Hit, larder.ErrUnconfirmed, 4), "promise 1"},
		{"unconfirmed without a window", key{strict, 1}, answer(larder.Stale, larder.ErrUnconfirmed, 7), "promise 2"},
		{"a new part", key{nested, 0}, page(7), ""},
		{"an old part", key{nested, 0}, page(4), "promise 1"},
		{"another item", key{lenient, 2}, answer(larder.Hit, nil, 7), "wrong answer"},
		{"the origin's error", key{batched, 1}, larder.Result[value]{Err: errOrigin}, ""},
		{"the store's error", key{batched, 1}, larder.Result[value]{Err: errors.New("timeout")}, "promise 5"},
	} {
		before := b.floors(c.key)
		if got, _, _ := strings.Cut(before.judge(c.result).violation, ":"); got != c.broken {
			t.Errorf("%s: broken %q, want %q", c.name, got, c.broken)
		}
	}
}
