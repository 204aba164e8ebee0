package engine

import "sync"

// MemoBytes is the most that a memo holds.
const MemoBytes = 238

// Memos is a fixed table of a few bytes about each key, which last until another key takes the slot.
// It is for what only an operator reads, and is written by loads, never by hits.
type Memos struct {
	slots []memo
}

type memo struct {
	mu     sync.Mutex
	hash   uint64
	length uint8
	text   [MemoBytes]byte
}

const memoSize = 256

func newMemos(bytes int64) *Memos {
	return &Memos{make([]memo, min(max(1, bytes/memoSize), 1<<16))}
}

func (m *Memos) bytes() int64 { return int64(len(m.slots)) * memoSize }

func (m *Memos) lock(key Key) (slot *memo, hash uint64) {
	hash = key.hash()
	slot = &m.slots[hash%uint64(len(m.slots))]
	slot.mu.Lock()
	return slot, hash
}

// Put replaces a key's memo.
func (m *Memos) Put(key Key, text []byte) {
	slot, hash := m.lock(key)
	defer slot.mu.Unlock()
	slot.hash, slot.length = hash, uint8(copy(slot.text[:], text))
}

// Get returns a key's memo, if that is still there.
func (m *Memos) Get(key Key) (text string, known bool) {
	slot, hash := m.lock(key)
	defer slot.mu.Unlock()
	if slot.hash != hash {
		return "", false
	}
	return string(slot.text[:slot.length]), true
}
