package gqldoc

// An editor changes ranges of a JSON text, from left to right, and keeps every other byte.
type editor struct {
	in, out []byte
	copied  int
}

func (e *editor) replace(start, end int, with []byte) {
	if e.out == nil {
		e.out = make([]byte, 0, len(e.in))
	}
	e.out = append(append(e.out, e.in[e.copied:start]...), with...)
	e.copied = end
}

func (e *editor) result() []byte {
	if e.out == nil {
		return e.in
	}
	return append(e.out, e.in[e.copied:]...)
}

// A sieve removes items of one object or array, each with its comma and its indentation.
type sieve struct {
	*editor
	// inside is the offset after the opening bracket.
	inside int
	// leading is the start of items that were dropped before any was kept. They go up to the next one that is.
	leading int
	// last is the end of the latest item, once one has been kept.
	last int
}

func (s *sieve) drop(start, end int) {
	switch {
	case s.last > 0:
		s.replace(s.last, end, nil)
		s.last = end
	case s.leading == 0:
		s.leading = start
	}
}

// keep must come before any edit inside the item, and kept after.
func (s *sieve) keep(start int) {
	if s.leading > 0 {
		s.replace(s.leading, start, nil)
		s.leading = 0
	}
}

func (s *sieve) kept(end int) { s.last = end }

func (s *sieve) finish(bracket int) {
	if s.leading > 0 {
		s.replace(s.inside, bracket, nil)
	}
}

// rewrite gives each item of a valid object or array the value that change returns, and removes it if that is nil.
func rewrite(b []byte, change func(item) []byte) []byte {
	s := sieve{editor: &editor{in: b}, inside: 1}
	for it := range items(b) {
		value := change(it)
		if value == nil {
			s.drop(it.start, it.end)
			continue
		}
		s.keep(it.start)
		s.replace(it.end-len(it.value), it.end, value)
		s.kept(it.end)
	}
	s.finish(len(b) - 1)
	return s.result()
}
