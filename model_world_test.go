package larder_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/memstore"
)

const modelLoadTimeout = time.Second

// "item" and "cart" (per user) read the origin. "page" also reads an item, and
// "basket" (per user) a cart and a page.
var modelPolicies = map[string]larder.Policy{
	"item": {
		MaxAge: 200 * time.Millisecond, StaleWhileRevalidate: 200 * time.Millisecond, StaleIfError: time.Second,
		SoftTimeout: 50 * time.Millisecond, NotFoundMaxAge: 100 * time.Millisecond,
	},
	"page":   {MaxAge: 1500 * time.Millisecond, StaleWhileRevalidate: 300 * time.Millisecond, RefreshAhead: 0.5},
	"cart":   {MaxAge: 300 * time.Millisecond, StaleIfError: time.Second, Private: true},
	"basket": {MaxAge: 500 * time.Millisecond, StaleWhileRevalidate: time.Second, Private: true},
}

// A modelValue says how it was made, so that each answer can be judged by itself.
type modelValue struct {
	Query string
	Key   int
	User  string // empty for a shared query
	// Began is the tick at which its load began, and Done the time at which that ended.
	Began    int64
	Done     time.Time
	Fallback bool
	Parts    []modelValue
}

// A modelError belongs to the user whose load it came from.
type modelError struct {
	user string
	kind error
}

func (e modelError) Error() string { return fmt.Sprintf("%v (for %q)", e.kind, e.user) }
func (e modelError) Unwrap() error { return e.kind }

// A modelEvent is a finished step. Ticks order all events, also within one instant.
type modelEvent struct {
	modelStep
	called, returned     int64
	calledAt, returnedAt time.Time
	result               larder.Result[modelValue]
	// local is set for a change that is known only to have reached its own node.
	local bool
}

// A modelWorld is some caches, their origin and the history of a run.
type modelWorld struct {
	plan   modelPlan
	nodes  []*modelNode
	shared *memstore.Store

	ticks, loads atomic.Int64

	mu      sync.Mutex
	history []modelEvent
	faults  []error
}

type modelNode struct {
	*modelWorld
	link    *link
	cache   *larder.Cache
	queries map[string]*larder.Query[int, modelValue]
}

// The caller's name travels twice: under a key that Carry passes on, and one that it does not.
type (
	modelCarried struct{}
	modelSession struct{}
)

func newModelWorld(plan modelPlan) (*modelWorld, error) {
	w := &modelWorld{plan: plan, shared: memstore.New(8)}
	err := w.addNode()
	for plan.Fleet && len(w.nodes) < modelNodes {
		err = errors.Join(err, w.addNode())
	}
	return w, err
}

func (w *modelWorld) addNode() error {
	plan, n := w.plan, &modelNode{modelWorld: w, link: newLink(w.shared), queries: map[string]*larder.Query[int, modelValue]{}}
	w.nodes = append(w.nodes, n)
	config := larder.Config{
		Memory: 4 << 20, MaxEntries: plan.MaxEntries, LoadTimeout: modelLoadTimeout, RefreshWorkers: 2,
		Logger: slog.New(slog.DiscardHandler),
		Carry: func(caller, clean context.Context) context.Context {
			return context.WithValue(clean, modelCarried{}, caller.Value(modelCarried{}))
		},
	}
	if plan.StoreDelay >= 0 {
		config.Store = &modelStore{delay: plan.StoreDelay}
	}
	if plan.Fleet {
		config.Store, config.Leaseless = n.link, len(w.nodes) == modelNodes
	}
	var err error
	n.cache, err = larder.New(config)
	for name, policy := range modelPolicies {
		options := larder.Options[int, modelValue]{RefreshInterval: -1}
		if name == "item" {
			options.LoadMany = w.loadItems
			options.Fallback = func(key int, _ error) modelValue { return modelValue{Query: name, Key: key, Fallback: true} }
		}
		load := func(ctx context.Context, key int) (modelValue, error) { return n.load(ctx, name, key) }
		n.queries[name] = larder.Define(n.cache, name, policy, load, options)
		err = errors.Join(err, n.queries[name].Err())
	}
	return err
}

func (w *modelWorld) fault(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults = append(w.faults, err)
}

func (w *modelWorld) nextLoad() modelLoad {
	return w.plan.Loads[int(w.loads.Add(1))%len(w.plan.Loads)]
}

func modelTag(query string, key int) string { return fmt.Sprint(query, ":", key) }

func (n *modelNode) load(ctx context.Context, query string, key int) (modelValue, error) {
	v, how := modelValue{Query: query, Key: key, Began: n.ticks.Add(1)}, n.nextLoad()
	v.User, _ = ctx.Value(modelSession{}).(string)
	if (v.User != "") != modelPolicies[query].Private {
		n.fault(fmt.Errorf("promise 3: the loader of %q saw the session of %q", query, v.User))
	}
	time.Sleep(how.Before)

	var err error
	nest := func(ctx context.Context, inner string) {
		if err == nil {
			var part larder.Result[modelValue]
			part, err = n.queries[inner].Get(ctx, key)
			v.Parts = append(v.Parts, part.Value)
		}
	}
	switch query {
	case "page":
		nest(ctx, "item")
		if who := ctx.Value(modelCarried{}).(string); how.Leak {
			nest(larder.WithUser(context.WithValue(ctx, modelSession{}, who), who), "cart")
		}
	case "basket":
		nest(ctx, "cart")
		nest(ctx, "page")
	}
	time.Sleep(how.After)
	// As late as can be, like a tag that depends on the origin's answer.
	larder.Tag(ctx, modelTag(query, key))

	if _, _, ok := larder.Previous[modelValue](ctx); ok && how.Fault == "not modified" && query == "cart" {
		err = larder.ErrNotModified
	}
	v.Done = time.Now()
	return v, errors.Join(err, how.fail(v.User))
}

func (w *modelWorld) loadItems(_ context.Context, keys []int, found func(int, modelValue, ...string)) error {
	began, how := w.ticks.Add(1), w.nextLoad()
	time.Sleep(how.Before + how.After)
	for _, key := range keys {
		found(key, modelValue{Query: "item", Key: key, Began: began, Done: time.Now()}, modelTag("item", key))
	}
	return how.fail("")
}

func (l modelLoad) fail(user string) error {
	switch l.Fault {
	case "error":
		return modelError{user, errors.New("the origin is down")}
	case "not found":
		return modelError{user, larder.ErrNotFound}
	case "denied":
		return modelError{user, larder.ErrDenied}
	case "panic":
		panic("the loader is broken")
	}
	return nil
}

// run takes the plan's steps and returns once everything that they started has ended, with any faults.
func (w *modelWorld) run() error {
	var steps sync.WaitGroup
	steps.Go(func() {
		for _, f := range w.plan.Faults {
			time.Sleep(f.After)
			if w.nodes[f.Node].link.cut(f.Link); f.LoseLedger {
				w.shared.Restart()
			}
		}
	})
	for _, step := range w.plan.Steps {
		time.Sleep(step.After)
		steps.Go(func() { w.nodes[step.Node].take(step) })
	}
	steps.Wait()
	var err error
	for _, n := range w.nodes {
		if lost := n.cache.Close(); len(w.plan.Faults) == 0 {
			err = errors.Join(err, lost)
		}
	}
	time.Sleep(time.Minute) // the loaders ignore their contexts
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(append(w.faults, err)...)
}

func (n *modelNode) take(step modelStep) {
	ctx := context.WithValue(context.Background(), modelCarried{}, step.User)
	ctx = larder.WithUser(context.WithValue(ctx, modelSession{}, step.User), step.User)
	if step.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, step.Patience)
		defer cancel()
	}
	q, event := n.queries[step.Query], modelEvent{modelStep: step, calledAt: time.Now(), called: n.ticks.Add(1)}
	record := func(key int, result larder.Result[modelValue]) {
		event.Key, event.result, event.returned, event.returnedAt = key, result, n.ticks.Add(1), time.Now()
		n.mu.Lock()
		defer n.mu.Unlock()
		n.history = append(n.history, event)
	}

	// A read's error is in its result.
	var result larder.Result[modelValue]
	var err error
	switch step.Action {
	case "get":
		result, _ = q.Get(ctx, step.Key)
	case "bypass":
		result, _ = q.Get(larder.WithBypass(ctx), step.Key)
	case "refresh":
		result, _ = q.Refresh(ctx, step.Key)
	case "peek":
		result, _, _ = q.Peek(ctx, step.Key)
	case "many":
		keys := []int{step.Key, modelKeys - 1 - step.Key, step.Key}
		results, _ := q.GetMany(ctx, keys)
		for i, result := range results {
			record(keys[i], result)
		}
		return
	case "set":
		result.Value = modelValue{Query: step.Query, Key: step.Key, Began: event.called, Done: time.Now()}
		if modelPolicies[step.Query].Private {
			result.Value.User = step.User
		}
		err = q.Set(ctx, step.Key, result.Value, modelTag(step.Query, step.Key))
	case "delete":
		err = q.Delete(ctx, step.Key)
	case "clear":
		err = q.Clear(ctx)
	case "invalidate":
		err = n.cache.Invalidate(ctx, modelTag(step.Query, step.Key))
	case "expire":
		err = n.cache.Expire(ctx, modelTag(step.Query, step.Key))
	case "forget user":
		err = n.cache.Invalidate(ctx, larder.UserTag(step.User))
	case "flush":
		err = n.cache.Invalidate(ctx, larder.Everything)
	}
	event.local = err != nil
	if err != nil && !errors.Is(err, larder.ErrNoLedger) && len(n.plan.Faults) == 0 && ctx.Err() == nil {
		n.fault(fmt.Errorf("%s: %w", step.Action, err))
	}
	record(step.Key, result)
}

// A modelStore takes effect in the middle of each call.
type modelStore struct {
	delay  time.Duration
	values sync.Map
}

func (s *modelStore) Get(_ context.Context, key string) ([]byte, bool, error) {
	time.Sleep(s.delay)
	defer time.Sleep(s.delay)
	value, found := s.values.Load(key)
	data, _ := value.([]byte)
	return data, found, nil
}

func (s *modelStore) Set(_ context.Context, key string, value []byte, _ time.Duration) error {
	time.Sleep(2 * s.delay)
	s.values.Store(key, value)
	return nil
}

func (s *modelStore) Delete(_ context.Context, key string) error {
	time.Sleep(s.delay)
	s.values.Delete(key)
	return nil
}
