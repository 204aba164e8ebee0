//go:build !linux

package testserver

import (
	"os"
	"os/exec"
)

// Only Linux can promise that a child dies with its parent, so elsewhere none is started.
func dieWithParent(t T, _ *exec.Cmd) { missing(t, "Linux") }
func dropRoot(t T, _ *exec.Cmd)      { missing(t, "Linux") }

// Freeze needs Linux.
func (p *Process) Freeze() {}

// Thaw needs Linux.
func (p *Process) Thaw() {}

func (p *Process) signalAll(os.Signal) {}
