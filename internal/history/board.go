//go:build linux

package main

import (
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"
)

const (
	nodes  = 4
	items  = 128
	groups = 8
)

// A board is what the processes share besides the store. It outlives any that is killed.
type board struct {
	items [items]item
	// latest is the item whose floor was raised last, and contested that of the last write to begin.
	latest, contested atomic.Int32
	posts             [nodes]post
}

// An item is one record of the origin. Every query reads it.
type item struct {
	version atomic.Uint64
	// writer is one more than the node that alone may change version, or zero.
	writer atomic.Int32
	// gone and expired are each query's floors, from hard and from soft invalidations.
	gone, expired [queries]atomic.Uint64
}

func (i *item) claim(node int) bool { return i.writer.CompareAndSwap(0, int32(node)+1) }
func (i *item) release(node int)    { i.writer.CompareAndSwap(int32(node)+1, 0) }

// A post is where a node takes orders and reports.
type post struct {
	counts [counters]atomic.Int64
	// state is an index into ledgerStates.
	state atomic.Int32
	// The node raises confirmed to asked once it has had a confirmed answer for every key.
	asked, confirmed atomic.Int64
	idle, stop       atomic.Bool
}

var ledgerStates = []string{"unknown", "leased", "idle", "leaseless", "cut off"}

// A floor is the lowest version that may be served. For the report of a violation,
// its low bits name the call that set it.
type floor uint64

func newFloor(version uint64, call counter, node int) floor {
	return floor(version<<16 | uint64(call)<<8 | uint64(node))
}

func (f floor) version() uint64 { return uint64(f >> 16) }
func (f floor) call() counter   { return counter(uint8(f >> 8)) }
func (f floor) node() int       { return int(uint8(f)) }

// raise sets a to at least n, and reports whether that changed it.
func raise(a *atomic.Uint64, n uint64) bool {
	for old := a.Load(); old < n; old = a.Load() {
		if a.CompareAndSwap(old, n) {
			return true
		}
	}
	return false
}

// share maps a file, which it creates if need be, for as long as the process lives.
// T must hold no pointers.
func share[T any](path string) (*T, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var shared *T
	size := int(unsafe.Sizeof(*shared))
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	memory, err := syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return (*T)(unsafe.Pointer(&memory[0])), nil
}
