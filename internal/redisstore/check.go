package redisstore

import (
	"context"
	"strings"
)

// Check returns a ServerError if a Redis server is too old for the scripts, or its ACL
// forbids any of their commands. It changes nothing.
func Check(ctx context.Context, conn Conn) error {
	entry, ledger := entryKeys([]string{""}, itself, "")[0], ledgerKey("")
	commands := []string{
		"EVALSHA 0 0", "INFO replication", "TIME",
		"MGET " + entry, "GET " + entry, "SET " + entry + " 0", "DEL " + entry, "PEXPIRE " + entry + " 0",
		"ZADD " + ledger + " 0 0", "ZREM " + ledger + " 0", "ZSCORE " + ledger + " 0", "ZMSCORE " + ledger + " 0",
		"ZCOUNT " + ledger + " 0 0", "ZRANGEBYSCORE " + ledger + " 0 0", "UNLINK " + ledger,
		"PUBLISH " + ledger + " 0", "SUBSCRIBE " + ledger,
	}
	check := newScript("#!lua flags=no-writes\n", "check")
	refused, err := runForText(ctx, conn, check.callWithSource([]string{entry}, commands))
	switch {
	case err != nil && strings.Contains(err.Error(), "Error compiling script"):
		return ServerError("the server has no script flags: it must be Redis 7.0 or later, or Valkey")
	case refused != "":
		return ServerError("NOPERM the user's ACL must allow " + refused + " (keys and channels larder:*)")
	}
	return err
}
