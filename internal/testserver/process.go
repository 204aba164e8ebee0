package testserver

import (
	"os"
	"os/exec"
	"runtime"
	"time"
)

// Process is a running program that does not outlive this one.
type Process struct {
	cmd     *exec.Cmd
	exited  chan struct{}
	failure error
}

// StartProcess starts cmd, and kills it when t cleans up.
func StartProcess(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := spawn(t, cmd)
	t.Cleanup(p.Kill)
	return p
}

func spawn(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	dieWithParent(t, cmd)
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent whose death kills the child is a thread, so keep it alive.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			p.failure = cmd.Wait()
		}
	}()
	must(t, <-started)
	return p
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Succeeded reports whether the process has ended with status zero.
func (p *Process) Succeeded() bool { return p.Exited() && p.failure == nil }

// Kill ends the process and its children as a crash would, and waits for that.
func (p *Process) Kill() {
	p.Freeze() // or it might start a child that is missed
	p.signalAll(os.Kill)
	<-p.exited
}

// stop lets the process clean up after itself before it is killed.
func (p *Process) stop(signal os.Signal) {
	p.Thaw()
	_ = p.cmd.Process.Signal(signal) // It may have ended already.
	select {
	case <-p.exited:
	case <-time.After(5 * time.Second):
		p.Kill()
	}
}
