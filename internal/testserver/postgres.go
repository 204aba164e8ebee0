package testserver

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres is a Postgres server with one superuser, who needs a password.
type Postgres struct {
	*server
	User, Password string
}

// StartPostgres starts a new server, with further arguments such as "-c", "fsync=on".
// That takes a second or two, so share one between tests and give each a Database.
func StartPostgres(t T, args ...string) *Postgres {
	t.Helper()
	initdb, err := filepath.EvalSymlinks(find(t, "initdb", "/usr/lib/postgresql/*/bin"))
	must(t, err)
	// SIGQUIT is as quick as a kill, and frees the shared memory.
	s := newServer(t, filepath.Join(filepath.Dir(initdb), "postgres"), syscall.SIGQUIT)
	s.unprivileged = true
	p := &Postgres{server: s, User: "larder", Password: rand.Text()}

	out, err := s.command(initdb, "--pgdata=data", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256",
		"--username="+p.User, "--pwfile="+s.write("password", p.Password)).CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	s.args = slices.Concat([]string{
		"-D", "data", "-h", "127.0.0.1", "-p", s.port, "-k", "",
		"-c", "fsync=off", // Only a crash of the machine could tell.
		"-c", "dynamic_shared_memory_type=mmap", // A kill then leaves nothing outside Dir.
	}, args)
	s.ping = func() error { return execute(p.url("postgres"), "SELECT 1") }
	s.start()
	return p
}

// Database creates an empty database and returns its URL. Unlike other methods, it fails the given t.
func (p *Postgres) Database(t T) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	must(t, execute(p.url("postgres"), "CREATE DATABASE "+name))
	return p.url(name)
}

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", p.User, p.Password, p.Addr, database)
}

func execute(url, sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, sql).Close()
}

// Bouncer is pgbouncer in transaction mode, in front of every database of one server.
type Bouncer struct {
	*server
	behind *Postgres
}

// StartBouncer starts pgbouncer, with further lines for the [pgbouncer] section of its configuration.
func StartBouncer(t T, p *Postgres, settings ...string) *Bouncer {
	t.Helper()
	s := newServer(t, find(t, "pgbouncer", "/usr/sbin"), os.Kill)
	s.unprivileged = true
	b := &Bouncer{server: s, behind: p}
	s.args = []string{s.write("pgbouncer.ini", strings.Join(append([]string{
		"[databases]",
		"* = host=127.0.0.1 port=" + p.port,
		"[pgbouncer]",
		"listen_addr = 127.0.0.1",
		"listen_port = " + s.port,
		"unix_socket_dir =",
		"pool_mode = transaction",
		"auth_type = scram-sha-256",
		"auth_file = " + s.write("users", fmt.Sprintf("%q %q\n", p.User, p.Password)),
	}, settings...), "\n")+"\n")}
	s.ping = func() error { return execute(b.URL(p.url("postgres")), "SELECT 1") }
	s.start()
	return b
}

// URL turns the URL of a database into one that goes through the bouncer.
func (b *Bouncer) URL(direct string) string {
	return strings.Replace(direct, b.behind.Addr, b.Addr, 1)
}
