package pace

// This file is for a gateway that reloads its configuration.

// Handle lets the gateway reach the pacer of a budget.Budget, which embeds it, without an exported method.
type Handle struct{ p *Pacer }

// NewHandle wraps a pacer.
func NewHandle(p *Pacer) Handle { return Handle{p} }

func (h Handle) held() *Pacer { return h.p }

// Of returns the pacer of anything that embeds a Handle.
func Of(owner interface{ held() *Pacer }) *Pacer { return owner.held() }

// SetLimits changes the configured limits. What has been spent counts against the new ones.
func (p *Pacer) SetLimits(limits Limits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Limits == limits {
		return
	}
	p.Limits = limits
	for id, l := range p.lanes {
		if id.scope == Unstated {
			l.setLimits(limits)
		}
	}
}

func (l *lane) setLimits(limits Limits) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Without a rate the period stays, as the one that the spent calls were counted for.
	if limits.Requests == 0 {
		limits.Per = l.limits.Per
	}
	for i := range l.own.Spent {
		l.own.Spent[i].Until += limits.Per - l.limits.Per
	}
	l.limits = limits
	if l.changed = l.changed || len(l.own.Spent) > 0; len(l.queue) > 0 {
		l.tend()
	}
}

// Idle reports whether a new pacer would allow no more than this one does.
func (p *Pacer) Idle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := now()
	p.sweep(at)
	return len(p.lanes) == 0 && at >= p.lastHold
}
