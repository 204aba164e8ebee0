//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

// clock is the format of the times in violations and in the report, which only help a person to match them.
const clock = "15:04:05.000"

// A fleet is four nodes on one store, as the process that injects the faults sees them.
type fleet struct {
	t      testserver.T
	random *rand.Rand
	*backend
	dir       string
	board     *board
	pace      pace
	calm      bool
	processes [nodes]*testserver.Process
	// counted is what has been reported.
	counted tally
}

func newFleet(t testserver.T, b *backend, random *rand.Rand, pace pace) *fleet {
	f := &fleet{t: t, backend: b, random: random, pace: pace, dir: tempDir(t)}
	var err error
	f.board, err = share[board](filepath.Join(f.dir, "board"))
	must(t, err)
	return f
}

func (f *fleet) start(node int) {
	f.board.posts[node].stop.Store(false)
	f.processes[node] = startNode(f.t, f.dir, ordersVariable, orders{
		ID: node, Store: f.urlFor(node), Seed: f.random.Uint64(), pace: f.pace, Calm: f.calm,
	})
}

func (f *fleet) kill(node int) {
	f.processes[node].Kill()
	f.processes[node] = nil
	for i := range f.board.items {
		f.board.items[i].release(node)
	}
}

// startAll starts the nodes, and waits until they work.
func (f *fleet) startAll(calm bool) {
	f.calm = calm
	for node := range nodes {
		f.start(node)
	}
	f.settle()
}

// stopAll has the nodes close their caches and exit.
func (f *fleet) stopAll() {
	f.requireAlive()
	stopping := f.processes
	clear(f.processes[:])
	for node := range nodes {
		f.board.posts[node].stop.Store(true)
	}
	for node, process := range stopping {
		f.await(fmt.Sprintf("node %d to close", node), process.Exited)
		if !process.Succeeded() {
			f.t.Fatalf("node %d failed as it closed:\n%s", node, logOf(f.dir, node, 20_000))
		}
	}
}

func (f *fleet) requireAlive() {
	for node, process := range f.processes {
		if process != nil && process.Exited() {
			f.t.Fatalf("node %d exited:\n%s", node, logOf(f.dir, node, 20_000))
		}
	}
}

func (f *fleet) state(node int) string { return ledgerStates[f.board.posts[node].state.Load()] }

func (f *fleet) await(what string, done func() bool) {
	testserver.Await(f.t, what, func() error {
		f.requireAlive()
		if done() {
			return nil
		}
		return fmt.Errorf("the nodes are %s, %s, %s and %s\n%s", f.state(0), f.state(1), f.state(2), f.state(3), logs(f.dir))
	})
}

// awaitMore waits until the nodes together have counted n more of something.
func (f *fleet) awaitMore(c counter, n int64) {
	want := f.board.tally()[c] + n
	f.await(fmt.Sprintf("%d more %v", n, c), func() bool { return f.board.tally()[c] >= want })
}

// awaitReadsBy waits until one node has made some more reads.
func (f *fleet) awaitReadsBy(node int) {
	count := &f.board.posts[node].counts[reads]
	want := count.Load() + 200
	f.await(fmt.Sprintf("reads by node %d", node), func() bool { return count.Load() >= want })
}

// hold lets a fault last for about d, and longer if that was too short for the nodes to read in.
func (f *fleet) hold(d time.Duration) {
	end := time.Now().Add(d + time.Duration(f.random.Int64N(int64(d/4))))
	f.awaitMore(reads, 100)
	time.Sleep(time.Until(end))
}

// settle waits until every node is confirmed, and until the fleet has been tested in that state.
func (f *fleet) settle() {
	for node := range nodes {
		f.board.posts[node].asked.Add(1)
	}
	for node := range nodes {
		post, want := &f.board.posts[node], "leased"
		if node == leaselessNode {
			want = "leaseless"
		}
		f.await(fmt.Sprintf("node %d to be confirmed and %s", node, want), func() bool {
			return post.confirmed.Load() == post.asked.Load() && f.state(node) == want
		})
	}
	f.awaitMore(writes, 20)
	f.awaitMore(decisive, 50)
}

// described returns what the nodes have said about their violations.
func (f *fleet) described() string {
	text, _ := os.ReadFile(filepath.Join(f.dir, "output")) // None has, if there is no file.
	return string(text)
}

// startNode runs this program again, with orders in a variable. Its board and its output are in dir.
func startNode(t testserver.T, dir, variable string, o orders) *testserver.Process {
	o.Board = filepath.Join(dir, "board")
	text, err := json.Marshal(o)
	must(t, err)
	self, err := os.Executable()
	must(t, err)
	output, err := os.OpenFile(filepath.Join(dir, "output"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	defer output.Close()
	log, err := os.Create(logPath(dir, o.ID))
	must(t, err)
	defer log.Close()

	cmd := exec.Command(self)
	// A data race must end the node, or nobody would hear of it.
	cmd.Env = append(os.Environ(), variable+"="+string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = output, log
	return testserver.StartProcess(t, cmd)
}

func logPath(dir string, node int) string { return filepath.Join(dir, fmt.Sprint("log", node)) }

// logOf returns the end of a node's log.
func logOf(dir string, node, size int) []byte {
	log, _ := os.ReadFile(logPath(dir, node)) // It only adds to another failure's message.
	return log[max(0, len(log)-size):]
}

func logs(dir string) (ends []byte) {
	for node := range nodes {
		ends = fmt.Appendf(ends, "node %d's log ends:\n%s", node, logOf(dir, node, 1000))
	}
	return ends
}

func tempDir(t testserver.T) string {
	dir, err := os.MkdirTemp("", "larder-history-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func must(t testserver.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
