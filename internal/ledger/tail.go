package ledger

// A Tail collects the marks that are made after it, for a follower inside the process.
type Tail struct {
	// Ring is signalled when there is something to take.
	Ring chan struct{}

	ledger *Ledger
	limit  int
	marks  Set
}

// Tail returns a new Tail that holds up to limit tags.
func (l *Ledger) Tail(limit int) *Tail {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := &Tail{Ring: make(chan struct{}, 1), ledger: l, limit: limit}
	l.tails = append(l.tails, t)
	return t
}

func (t *Tail) add(tag Tag, kind Kind) {
	t.marks.Add(tag, kind, t.limit)
	select {
	case t.Ring <- struct{}{}:
	default:
	}
}

// Take returns the marks since its last call, up to a position. It waits for the
// ledger's lock, so every reader already finds them.
func (t *Tail) Take() (marks Set, through Position) {
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	marks, t.marks = t.marks, nil
	return marks, t.ledger.Position()
}
