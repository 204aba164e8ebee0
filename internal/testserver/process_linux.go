package testserver

import (
	"bytes"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// Freeze stops the process and its children. Their connections stay open and are not answered.
func (p *Process) Freeze() {
	p.signalAll(syscall.SIGSTOP)
}

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.signalAll(syscall.SIGCONT) }

// signalAll looks children up one by one, because each of Postgres' has a process group of its own.
// It returns once a signal that stops or kills has done so.
func (p *Process) signalAll(signal os.Signal) {
	if p.Exited() {
		return
	}
	parent := p.cmd.Process.Pid
	if signal == syscall.SIGSTOP {
		// First, so that the list of children is complete.
		deliver(parent, syscall.SIGSTOP)
	}
	for _, pid := range append(children(parent), parent) {
		deliver(pid, signal.(syscall.Signal))
	}
}

func deliver(pid int, signal syscall.Signal) {
	if syscall.Kill(pid, signal) != nil || signal == syscall.SIGCONT {
		return
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		state, _ := status(pid)
		if state == "" || state == "Z" || (state == "T" && signal == syscall.SIGSTOP) {
			return
		}
	}
}

func children(parent int) (pids []int) {
	dirs, _ := filepath.Glob("/proc/[0-9]*") // The pattern is valid.
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		if _, its := status(pid); its == parent {
			pids = append(pids, pid)
		}
	}
	return pids
}

// status returns the state and the parent of a process, or nothing if there is none.
func status(pid int) (state string, parent int) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name before them is in parentheses, and may hold spaces.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return "", 0
	}
	parent, _ = strconv.Atoi(string(fields[1]))
	return string(fields[0]), parent
}

func dieWithParent(_ T, cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

// dropRoot gives cmd and its directory to the postgres user if we are root, as whom
// Postgres and pgbouncer refuse to run.
func dropRoot(t T, cmd *exec.Cmd) {
	t.Helper()
	if os.Geteuid() != 0 {
		return
	}
	account, err := user.Lookup("postgres")
	must(t, err)
	uid, err := strconv.Atoi(account.Uid)
	must(t, err)
	gid, err := strconv.Atoi(account.Gid)
	must(t, err)
	must(t, os.Chown(cmd.Dir, uid, gid))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
}
