package testserver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

func equal(t *testing.T, got, want any) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// line returns the next line, or the error if there is none in time.
func line(conn net.Conn, within time.Duration) (string, error) {
	conn.SetReadDeadline(time.Now().Add(within))
	text, err := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(text), err
}

func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	got, err := line(conn, patience)
	must(t, err)
	equal(t, got, want)
}

func expectSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	if got, err := line(conn, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %q, %v; want silence", got, err)
	}
}

func TestRedisFreezesAndReloadsItsSnapshot(t *testing.T) {
	t.Parallel()
	r := StartRedis(t, "--requirepass", "secret")
	r.Do("SET", "k", "saved")
	r.Do("SAVE")
	r.Do("SET", "k", "lost")
	r.Freeze()
	conn := dial(t, r.Addr)
	fmt.Fprint(conn, "AUTH secret\r\n")
	expectSilence(t, conn)
	r.Thaw()
	expect(t, conn, "+OK")
	r.Restart()
	equal(t, r.Do("GET", "k"), "saved")
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	s := StartSentinel(t)
	old := s.Primary
	s.Failover()
	equal(t, s.Primary.Info("role"), "master")
	equal(t, old.Info("role"), "slave")
}

func TestClusterMovesASlotWithItsKeys(t *testing.T) {
	t.Parallel()
	c := StartCluster(t)
	slot := c.Slot("k")
	c.Owner(slot).Do("SET", "k", "v")
	for range c.Nodes {
		from := c.Owner(slot)
		redirected := func(how string) {
			_, err := from.Try("GET", "k")
			equal(t, fmt.Sprint(err), fmt.Sprint(how, " ", slot, " ", c.Owner(slot).Addr))
		}
		c.MoveSlot(slot, func() { redirected("ASK") })
		redirected("MOVED")
		equal(t, c.Owner(slot).Do("GET", "k"), "v")
	}
}

func TestPostgresKeepsItsDataThroughACrash(t *testing.T) {
	t.Parallel()
	p := StartPostgres(t)
	url := p.Database(t)
	must(t, execute(StartBouncer(t, p).URL(url), "CREATE TABLE kept ()"))
	must(t, execute(p.Database(t), "CREATE TABLE kept ()"))
	if execute(strings.Replace(url, p.Password, "wrong", 1), "SELECT 1") == nil {
		t.Error("a wrong password was accepted")
	}

	conn, err := pgconn.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	p.Freeze()
	conn.Conn().Write([]byte("S\x00\x00\x00\x04")) // Sync, which a backend answers at once
	expectSilence(t, conn.Conn())
	p.Restart()
	must(t, execute(url, "TABLE kept"))
}

func TestProxy(t *testing.T) {
	t.Parallel()
	r := StartRedis(t)
	p := StartProxy(t, r.Addr)
	conn := dial(t, p.Addr)

	p.Blackhole(ToServer)
	fmt.Fprint(conn, "INCR n\r\n")
	expectSilence(t, conn)
	equal(t, r.Do("GET", "n"), nil)
	p.Blackhole(ToClient)
	r.await("1", "GET", "n")
	expectSilence(t, conn)
	p.Heal()
	expect(t, conn, ":1")

	p.Delay(50 * time.Millisecond)
	start := time.Now()
	fmt.Fprint(conn, "INCR n\r\n")
	expect(t, conn, ":2")
	if took := time.Since(start); took < 100*time.Millisecond {
		t.Errorf("a round trip took %v", took)
	}

	p.Blackhole(Both)
	fmt.Fprint(conn, "INCR n\r\n")
	expectSilence(t, conn)
	p.Cut()
	p.Heal()
	if _, err := line(conn, patience); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read after Cut: %v", err)
	}
	conn = dial(t, p.Addr)
	fmt.Fprint(conn, "INCR n\r\n")
	expect(t, conn, ":3")
}

func TestRunStopsItsServersAfterAFailure(t *testing.T) {
	t.Parallel()
	StartRedis(t) // to skip if there is none, which Run cannot
	var r *Redis
	err := Run(func(t T) {
		r = StartRedis(t)
		StartRedis(t, "--no-such-option", "1")
	})
	if err == nil || !strings.Contains(err.Error(), "no-such-option") {
		t.Errorf("got %v, want the server's complaint", err)
	}
	equal(t, r.process.Exited(), true)
	_, err = os.Stat(r.Dir)
	equal(t, errors.Is(err, os.ErrNotExist), true)
}

func TestAServerDiesWithItsParent(t *testing.T) {
	const role = "LARDER_TEST_PARENT"
	if os.Getenv(role) != "" {
		r := StartRedis(t)
		fmt.Println(r.process.cmd.Process.Pid)
		io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()
	StartRedis(t) // to skip if there is none
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), role+"=1", "TMPDIR="+t.TempDir())
	_, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	StartProcess(t, cmd)
	var pid int
	_, err = fmt.Fscan(out, &pid)
	must(t, err)

	must(t, cmd.Process.Kill()) // Process.Kill would kill the server too.
	Await(t, "the server's death", func() error {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil && !strings.Contains(string(stat), ") Z ") {
			return errors.New("it lives")
		}
		return nil
	})
}
