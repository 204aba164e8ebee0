package larder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
)

// Query caches the values of one loader by key. It is safe for concurrent use.
type Query[K, V any] struct {
	engine *engine.Engine
	space  *engine.Space
	keys   *keys.Encoder[K]
	err    error
	policy Policy

	cache   *Cache
	options Options[K, V]
	load    func(context.Context, K) (V, error)
	codec   *engine.Codec
	// one and many are the engine's ways to load and to options.LoadMany.
	one, many *engine.Source
	// tag is on every value, and keyTag starts the tag of each key.
	tag, keyTag string
}

const keyTagPrefix = "larder:key:"

// Define returns the query with a name, a policy, a loader and at most one Options.
//
// A key can be a string, a number, or any struct, slice, map or pointer made of
// them, url.Values and time.Time included. All of its fields count.
//
// Callers share a load, so the loader's context has the load's own deadline and
// none of any caller's values: all that it needs must be in the key. The loader
// of a Private query does see its first caller's values, and its user.
//
// Two definitions that differ only in their loaders share their values. If a
// definition is refused, that is logged, and Err and every other method return the reason.
func Define[K, V any](cache *Cache, name string, policy Policy, load func(context.Context, K) (V, error), options ...Options[K, V]) *Query[K, V] {
	q := &Query[K, V]{engine: engine.Of(cache), cache: cache, load: load}
	var err error
	switch {
	case name == "":
		err = errors.New("it needs a name")
	case len(options) > 1:
		err = errors.New("it takes one Options at most")
	default:
		if len(options) == 1 {
			q.options = options[0]
		}
		if q.policy, err = cache.policyFor(name, policy); err == nil {
			err = q.prepare(name)
		}
	}
	if err != nil {
		q.err = fmt.Errorf("larder: query %q: %w", name, err)
		q.engine.Log.Error("larder: a query's definition was refused", "query", name, "error", err)
	} else {
		q.engine.Register(name, q.readKeys)
	}
	return q
}

// Err returns why the query's definition was refused, or nil. Check it at start-up.
func (q *Query[K, V]) Err() error { return q.err }

func (c *Cache) policyFor(name string, own Policy) (Policy, error) {
	// The code's own policy is checked even so: another environment will use it.
	own, err := own.settled()
	override, ok := c.config.Policies[name]
	switch {
	case err != nil || !ok:
		return own, err
	case override.Private && !own.Private:
		return own, errors.New("it is shared, and Config.Policies cannot make it Private")
	}
	override.Private = own.Private
	return override.settled()
}

// prepare gives a query with its policy and options everything else.
func (q *Query[K, V]) prepare(name string) (err error) {
	o, config := &q.options, &q.cache.config
	o.Version, o.RefreshInterval = cmp.Or(o.Version, 1), cmp.Or(o.RefreshInterval, 10*time.Second)
	if o.Codec == nil {
		o.Codec = jsonCodec{}
	}
	if q.keys, err = keys.NewEncoder[K](); err != nil {
		return fmt.Errorf("%v cannot be a key: %w", reflect.TypeFor[K](), err)
	}
	settings, err := keys.Settings(o.Settings)
	if err != nil {
		return fmt.Errorf("Options.Settings cannot be part of a key: %w", err)
	}
	if config.Store != nil && !o.MemoryOnly && !q.policy.NoStore {
		if err := checkCodec(o.Codec, reflect.TypeFor[V]()); err != nil {
			return fmt.Errorf("%v would lose data in the store: %w (change the type, or set Options.Codec or Options.MemoryOnly)",
				reflect.TypeFor[V](), err)
		}
		q.codec = &engine.Codec{Pack: q.pack, Unpack: q.unpack, PackError: q.packError, UnpackError: engine.UnpackRemoteError}
	}

	deploy := config.Deploy
	if o.AcrossDeploys {
		deploy = ""
	}
	fingerprint := keys.Hash(fmt.Sprintf("%q", []string{
		config.Name, name, deploy, settings, q.policy.String(), fmt.Sprintf("%T", o.Codec),
		keys.Shape(reflect.TypeFor[K]()), keys.Shape(reflect.TypeFor[V]()),
	}))
	prefix := fmt.Sprintf("%s:%s:v%d:%s:", config.Name, name, o.Version, fingerprint[:12])
	q.space = q.engine.QuerySpace(name, prefix, reflect.TypeFor[V]())
	// Tags leave out all but the name, so that two versions invalidate each other.
	q.tag, q.keyTag = engine.QueryTag(name), keyTagPrefix+name+":"
	q.connect()
	return nil
}

// connect builds the sources for the query's policy and loaders.
func (q *Query[K, V]) connect() {
	source := func(load func(context.Context, []engine.Job)) *engine.Source {
		return &engine.Source{
			Values: q.loaderValues, Load: load, Excuses: q.excuses, Codec: q.codec, Budget: q.options.Budget,
			Private: q.policy.Private, Unstored: q.policy.NoStore, SoftTimeout: q.policy.SoftTimeout, MinAge: q.policy.MinAge,
		}
	}
	q.one = source(q.loadOne)
	if q.options.LoadMany != nil {
		q.many = source(q.loadMany)
		if q.many.Batched = true; q.load == nil {
			q.one = q.many
		}
	}
}
