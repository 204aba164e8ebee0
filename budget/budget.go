// Package budget keeps the calls to an origin within its rate limits: those that are
// configured, and those that its responses report. When calls are short it spends them
// on writes and on reads with nothing to serve, then on the hottest refreshes, and last on warming.
//
// Give a Budget to queries as [larder.Options.Budget], or to an httpcache.Transport.
package budget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/pace"
)

// Config configures a Budget. With only a Name, it learns the limits from responses.
type Config struct {
	// Name says which origin it is. Budgets with one name are shared through the cache's store.
	Name string

	// Requests is the most calls in any stretch of time of the length Per.
	Requests int
	Per      time.Duration
	// Concurrency is the most calls at once.
	Concurrency int
	// PerCredential gives each credential those limits to itself.
	PerCredential bool

	// Shared says that a limit which the origin reports without saying whose it is, as
	// Retry-After and RateLimit do, is everyone's. Otherwise it is taken for the credential's.
	Shared bool
	// Visitors says that calls are made for a gateway's visitors, whom the origin may limit one
	// by one. Unless Shared is set, such a refusal then holds back only the URL or GraphQL operation that got it.
	Visitors bool

	// NoReserve keeps nothing back from refreshes: they wait their turn as reads with nothing to
	// serve do, and a stale value stands in only if none comes. It suits a command, whose every read matters.
	NoReserve bool

	// Queue is the most calls that wait, on this node, for one limit. The default is 1,000.
	Queue int
	// MaxWait is the longest that one does, if its deadline is later. The default is 30 seconds.
	MaxWait time.Duration
}

type handle = pace.Handle

// Budget is how much one origin may be asked. It is safe for concurrent use, and ends with its cache.
type Budget struct {
	handle
	pacer *pace.Pacer
	// gateway is Config.Visitors, and visitors is set if a refusal may then be one visitor's.
	gateway, visitors bool
	noReserve         bool
	routes            routes
}

// New returns a budget that is shared by the cache's fleet, if it has one.
func New(cache *larder.Cache, config Config) (*Budget, error) {
	if err := config.check(); err != nil {
		return nil, fmt.Errorf("budget: %w", err)
	}
	o := pace.Options{
		Requests: config.Requests, Per: config.Per, Concurrency: config.Concurrency,
		PerCredential: config.PerCredential, Unstated: pace.PerCredential,
		Queue: cmp.Or(config.Queue, 1000), MaxWait: cmp.Or(config.MaxWait, 30*time.Second),
	}
	switch {
	case config.Shared:
		o.Unstated = pace.Everyone
	case config.Visitors:
		o.Unstated = pace.Unstated
	}
	pacer := engine.Of(cache).NewPacer(config.Name, o)
	return &Budget{
		handle: pace.NewHandle(pacer), pacer: pacer,
		gateway: config.Visitors, visitors: o.Unstated == pace.Unstated, noReserve: config.NoReserve,
	}, nil
}

// longest keeps every sum of times far from overflowing.
const longest = 366 * 24 * time.Hour

func (c *Config) check() error {
	switch {
	case c.Name == "":
		return errors.New("it needs a Name, by which other nodes know it")
	case c.Requests < 0 || c.Per < 0 || c.Concurrency < 0 || c.Queue < 0 || c.MaxWait < 0:
		return errors.New("none of Requests, Per, Concurrency, Queue and MaxWait may be negative")
	case (c.Requests == 0) != (c.Per == 0):
		return errors.New("a rate needs both Requests and Per, such as 150 per 30 seconds")
	case c.Per != 0 && c.Per < time.Millisecond:
		return fmt.Errorf("the period Per is %v; it must be at least a millisecond, as in 30 * time.Second", c.Per)
	case c.Per > longest || c.MaxWait > longest:
		return errors.New("neither Per nor MaxWait may be longer than a year")
	}
	return nil
}

// acquire waits for a call's turn, and keeps the load that it is made for informed.
func (b *Budget) acquire(ctx context.Context, call pace.Call) (*pace.Ticket, error) {
	trace := engine.TraceOf(ctx)
	if b.noReserve && call.Priority == pace.Refresh {
		call.Demand = pace.Demand{Priority: pace.Read}
	}
	waited := false
	call.Deadline, call.Abandoned = trace.Deadline(), trace.Abandoned
	call.Waits = func(err error) {
		waited = true
		trace.HoldBack(err, call.Priority)
	}
	ticket, err := b.pacer.Acquire(ctx, call)
	switch {
	case errors.Is(err, pace.ErrRateLimited) || errors.Is(err, pace.ErrOriginDown):
		trace.HoldBack(err, call.Priority)
	case waited:
		trace.HoldBack(nil, call.Priority)
	}
	return ticket, err
}

// settle ends a call. If that was refused, it returns the error that says so.
func settle(ctx context.Context, ticket *pace.Ticket, report pace.Report, conclusive bool, cause error) error {
	refusal := ticket.Done(report, conclusive, cause)
	if refusal != nil {
		// The origin would have refused a more deserving call too.
		engine.TraceOf(ctx).HoldBack(refusal, pace.Read)
	}
	return refusal
}

// A spending is one call of Spend.
type spending struct {
	mu     sync.Mutex
	report pace.Report
}

type spendingKey struct{}

// Spend runs call when the budget allows one more, and returns its error. If the wait
// is too long it returns a *larder.RateLimitError instead, or larder.ErrOriginDown. Queries use
// it for their loaders; use it yourself for writes, which come before everything else.
//
// credential is whatever the origin counts calls by, such as a token, or empty. Only its hash is kept.
// call reports a refusal with a *larder.RateLimitError; any other error counts towards the breaker.
func (b *Budget) Spend(ctx context.Context, credential string, call func(context.Context) error) (err error) {
	trace, demand := engine.TraceOf(ctx), pace.Demand{Priority: pace.Write}
	if trace != nil {
		demand = trace.Demand()
	}
	defer trace.StepAside(ctx, b)()
	ticket, err := b.acquire(ctx, pace.Call{Demand: demand, Credential: credential})
	if err != nil {
		return err
	}
	defer trace.Occupy(b, ticket)()

	s := new(spending)
	err = errPanicked
	defer func() {
		s.mu.Lock()
		report := s.report
		s.mu.Unlock()
		limited, isLimited := errors.AsType[*pace.Limited](err)
		// What another budget has held back, inside the call, says nothing of this origin.
		elsewhere := (isLimited && limited.IsCounted()) || errors.Is(err, pace.ErrOriginDown) || errors.Is(err, context.Canceled)
		switch {
		case elsewhere || report.Refused:
		case isLimited:
			report.Refused, report.RefusesAll, report.RetryAfter = true, true, min(max(limited.RetryAfter, 0), longest)
		case errors.Is(err, pace.ErrRateLimited):
			report.Refused, report.RefusesAll = true, true
		default:
			report.Failed = err != nil
		}
		cause := err
		if isLimited && err == error(limited) { //nolint:errorlint // or its text would be there twice
			cause = limited.Err
		}
		if refusal := settle(ctx, ticket, report, !elsewhere, cause); refusal != nil && err != nil {
			err = refusal
		}
	}()
	return call(context.WithValue(ctx, spendingKey{}, s))
}

var errPanicked = errors.New("the call panicked")
