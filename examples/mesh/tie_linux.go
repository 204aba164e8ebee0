package main

import "syscall"

// tiedToParent has a program stopped even if this one is killed.
func tiedToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
