package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/keys"
	"github.com/larder-cache/larder/internal/parallel"
	"github.com/larder-cache/larder/internal/respond"
)

const rebuildsAtOnce = 4

// A rebuilder serves /v1/rebuild.
type rebuilder struct {
	engine *engine.Engine
	config Config
}

// A step loads one entry. Its place is the part of the request that an error is about.
type step struct {
	place string
	load  func(context.Context, engine.Need) error
}

// A plan holds the steps by the tag that replacing their entries marks. The variants of a URL have the same.
type plan map[string][]step

func (p plan) add(own, place string, load func(context.Context, engine.Need) error) {
	p[own] = append(p[own], step{place, load})
}

var errUnknownQuery = errors.New("no query has that name, and memory holds no shared answer to a GraphQL operation that does")

func (b rebuilder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var (
		query string
		keys  []json.RawMessage
		urls  []string
	)
	if !(fields{"query": &query, "keys": &keys, "urls": &urls}).read(w, r, `{"query": "product", "keys": ["42"]} or {"urls": ["/b"]}`) {
		return
	}
	var p plan
	var err error
	switch {
	case query != "" && urls != nil, query == "" && keys != nil:
		err = errors.New(`give either "query", with or without "keys", or "urls"`)
	case query == "" && len(urls) == 0:
		err = errors.New(`nothing is selected: give "query" or "urls"`)
	case keys != nil && len(keys) == 0:
		err = errors.New(`"keys" is empty; leave it out to rebuild all that memory holds of the query`)
	case query == "":
		p, err = b.planPages(urls)
	default:
		if p, err = b.planQuery(query, keys); err != nil {
			err = fmt.Errorf("query %q: %w", query, err)
		}
	}
	switch {
	case errors.Is(err, errUnknownQuery):
		refuse(w, http.StatusNotFound, err.Error())
	case err != nil:
		refuse(w, http.StatusBadRequest, err.Error())
	default:
		// Each load has a deadline of its own, and together they may outlast the server's.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // fails only if there can be none
		status, answer := p.run(r.Context())
		respond.JSON(w, status, answer)
	}
}

func (b rebuilder) planQuery(name string, keys []json.RawMessage) (plan, error) {
	p, read := plan{}, b.engine.Registered(name)
	if read == nil && keys != nil {
		return nil, fmt.Errorf(`%w; an operation takes no "keys"`, errUnknownQuery)
	}
	if read != nil {
		recipes, err := read(keys)
		for i, recipe := range recipes {
			if place := fmt.Sprintf("keys[%d]", i); recipe != nil {
				p.add(place, place, recipe.Reload)
			}
		}
		if err != nil || len(p) > 0 {
			return p, err
		}
	}
	b.engine.Held([]string{engine.QueryTag(name)}, func(entry *engine.Entry, recipe engine.Recipe) {
		// What is built from a query's values has its tag too, and falls when they are replaced.
		if read == nil || entry.Key().Space.Name == name {
			p.add(entry.Tags[0], "query", recipe.Reload)
		}
	})
	if read == nil && len(p) == 0 {
		return nil, errUnknownQuery
	}
	return p, nil
}

// A tally is the answer to a rebuild.
type tally struct {
	Rebuilt int `json:"rebuilt"`
	Failed  int `json:"failed"`
	// Error is the first reason.
	Error string `json:"error,omitempty"`
}

func (p plan) run(caller context.Context) (status int, t tally) {
	// Only the caller's leaving reaches the loads: its values may be an operator's.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(caller, cancel)()
	groups := make([][]step, 0, len(p))
	for _, group := range p {
		groups = append(groups, group)
	}
	var mu sync.Mutex
	parallel.Each(len(groups), rebuildsAtOnce, func(i int) {
		need := engine.NeedReload
		for _, s := range groups[i] {
			err := ctx.Err()
			if err == nil {
				err = s.load(ctx, need)
			}
			mu.Lock()
			if err == nil {
				// Its mark has removed the rest of the group, and another would remove this one.
				need, t.Rebuilt = engine.NeedFresh, t.Rebuilt+1
			} else if t.Failed++; t.Error == "" {
				t.Error = s.place + ": " + keys.Redact(err.Error())
			}
			mu.Unlock()
		}
	})
	if t.Failed > 0 {
		return http.StatusBadGateway, t
	}
	return http.StatusOK, t
}
