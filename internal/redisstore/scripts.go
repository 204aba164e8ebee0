package redisstore

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/larder-cache/larder/store"
)

//go:embed lua
var sources embed.FS

type script struct{ source, sha string }

type scripts struct {
	sync, find, lock, renew *script
	// A full server refuses write, and so keeps to its limit. It runs release,
	// which is the same script and is given no values.
	write, release *script
}

func newScripts(portable bool) *scripts {
	build := func(flags, constants string, files ...string) *script {
		if portable {
			return newScript(constants, files...)
		}
		return newScript("#!lua"+flags+"\n"+constants, files...)
	}
	const evenIfFull = " flags=allow-oom"
	ledger := fmt.Sprintf("local LEASE_PERIOD, MAX_MARKS, HAS_INFO = %d, %d, %t\n",
		store.LeasePeriod.Microseconds(), store.MaxTags, !portable)
	locks := fmt.Sprintf("local LOCK_PERIOD = '%d'\n", store.LockPeriod.Milliseconds())
	return &scripts{
		sync: build(evenIfFull, ledger, "ledger", "sync"),
		// Without no-writes, only a primary runs it.
		find:    build(evenIfFull, ledger, "ledger", "find"),
		lock:    build(evenIfFull, locks, "lock"),
		renew:   build(evenIfFull, locks, "renew"),
		write:   build("", "", "write"),
		release: build(evenIfFull, "", "write"),
	}
}

func newScript(source string, files ...string) *script {
	for _, file := range files {
		text, err := sources.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err)
		}
		source += string(text)
	}
	sum := sha1.Sum([]byte(source))
	return &script{source: source, sha: hex.EncodeToString(sum[:])}
}

// call names the script by its digest.
func (s *script) call(keys, args []string) Command {
	return Command{Head: []string{"EVALSHA", s.sha, strconv.Itoa(len(keys))}, Keys: keys, Args: args, script: s}
}

// callWithSource works on a server that has not seen the script, which then keeps it.
func (s *script) callWithSource(keys, args []string) Command {
	return Command{Head: []string{"EVAL", s.source, strconv.Itoa(len(keys))}, Keys: keys, Args: args, script: s}
}
