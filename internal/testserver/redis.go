package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Redis is one Redis server. It saves a snapshot only when it is sent SAVE.
type Redis struct {
	*server
	// URL is redis://Addr, without credentials.
	URL string
	// Auth, if it is set, is the arguments of an AUTH that precedes each command.
	// It starts as the value of --requirepass.
	Auth []string
}

// StartRedis starts redis-server, or the program that LARDER_TEST_REDIS_SERVER names,
// with further arguments. Addr must stay a plain port: give --tls-port another, from Port.
func StartRedis(t T, args ...string) *Redis {
	t.Helper()
	r := newRedis(t)
	// Without the delay a replica would wait five seconds for its first copy.
	r.args = slices.Concat(r.args, []string{"--save", "", "--repl-diskless-sync-delay", "0"}, args)
	if i := slices.Index(args, "--requirepass"); i >= 0 && i+1 < len(args) {
		r.Auth = []string{args[i+1]}
	}
	r.start()
	return r
}

func newRedis(t T) *Redis {
	t.Helper()
	var path string
	if name := os.Getenv("LARDER_TEST_REDIS_SERVER"); name != "" {
		var err error
		path, err = exec.LookPath(name)
		must(t, err)
	} else {
		path = find(t, "redis-server", "/usr/bin")
	}
	r := &Redis{server: newServer(t, path, os.Kill)}
	r.URL = "redis://" + r.Addr
	r.args = []string{"--bind", "127.0.0.1", "--port", r.port}
	r.ping = func() error {
		_, err := r.Try("PING")
		if err != nil && strings.HasPrefix(err.Error(), "NOAUTH") {
			return nil
		}
		return err
	}
	return r
}

// Do runs a command that must succeed. The reply is a string, an int64, nil or a []any of those.
func (r *Redis) Do(command ...string) any {
	r.t.Helper()
	reply, err := r.Try(command...)
	if err != nil {
		r.t.Fatalf("%s at %s: %v", command[0], r.Addr, err)
	}
	return reply
}

// Try is Do for a command that may fail. Any goroutine may call it.
func (r *Redis) Try(command ...string) (any, error) {
	if r.Auth != nil {
		return exchange(r.Addr, append([]string{"AUTH"}, r.Auth...), command)
	}
	return exchange(r.Addr, command)
}

// Info returns a field of INFO, or "" if there is no such field.
func (r *Redis) Info(name string) string {
	r.t.Helper()
	return field(r.Do("INFO", "everything"), name)
}

func field(info any, name string) string {
	for line := range strings.Lines(info.(string)) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// await repeats a command until its printed reply contains want.
func (r *Redis) await(want string, command ...string) {
	r.t.Helper()
	Await(r.t, fmt.Sprintf("%q from %s at %s", want, command, r.Addr), func() error {
		reply, err := r.Try(command...)
		if err == nil && !strings.Contains(fmt.Sprint(reply), want) {
			err = fmt.Errorf("got %v", reply)
		}
		return err
	})
}

// urlOf names the first server as the host, and the others as addr parameters after params.
func urlOf(servers []*Redis, params ...string) string {
	for _, r := range servers[1:] {
		params = append(params, "addr="+r.Addr)
	}
	return servers[0].URL + "?" + strings.Join(params, "&")
}
