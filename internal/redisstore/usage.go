package redisstore

import (
	"context"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/store"
)

// Usage implements [store.Measurer]. It counts all of the database's keys. It tells nothing
// of a cluster, where it would reach one server of several, nor what an ACL keeps from it.
func (s *Store) Usage(ctx context.Context) (usage store.Usage, err error) {
	conn, err := s.transport.Conn(Control)
	if err != nil || conn.Sharded() {
		return usage, s.named(err)
	}
	commands := []Command{{Head: []string{"EVAL"}, Args: []string{"return tostring(redis.call('DBSIZE'))", "0"}}}
	if !s.config.Portable {
		commands = append(commands, Command{Head: []string{"INFO", "memory"}})
	}
	replies, err := conn.Do(ctx, commands)
	if err != nil {
		return usage, s.named(err)
	}
	if len(replies) > 1 && replies[1].check(1) == nil {
		fields := map[string]*int64{"used_memory": &usage.Bytes, "maxmemory": &usage.MaxBytes}
		for line := range strings.Lines(string(replies[1].Values[0])) {
			if name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); fields[name] != nil {
				*fields[name], _ = strconv.ParseInt(value, 10, 64)
			}
		}
	}
	if replies[0].check(1) == nil {
		usage.Entries, _ = strconv.ParseInt(string(replies[0].Values[0]), 10, 64)
	}
	return usage, nil
}
