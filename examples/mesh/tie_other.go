//go:build !linux

package main

import "syscall"

func tiedToParent() *syscall.SysProcAttr { return nil }
