package ledger

// A Set holds marks that have yet to be passed on, without their order.
type Set map[Tag]Kind

// Add keeps the more severe of two marks on a tag. Past the limit, all become one mark on everything.
func (s *Set) Add(tag Tag, kind Kind, limit int) {
	if *s == nil {
		*s = Set{}
	}
	if (*s)[Everything] >= kind {
		return
	}
	if (*s)[tag] = max((*s)[tag], kind); len(*s) > limit {
		for _, other := range *s {
			kind = max(kind, other)
		}
		*s = Set{Everything: kind}
	}
}

// Merge adds the marks of another set.
func (s *Set) Merge(other Set, limit int) {
	for tag, kind := range other {
		s.Add(tag, kind, limit)
	}
}

// Take removes and returns up to n marks.
func (s *Set) Take(n int) (taken Set) {
	if len(*s) <= n {
		taken, *s = *s, nil
		return taken
	}
	taken = make(Set, n)
	for tag, kind := range *s {
		if len(taken) == n {
			break
		}
		taken[tag] = kind
		delete(*s, tag)
	}
	return taken
}
