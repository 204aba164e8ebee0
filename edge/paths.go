package edge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/ledger"
	"github.com/larder-cache/larder/store"
)

// pathsLifetime is how long the store keeps the paths of a tag.
const pathsLifetime = 24 * time.Hour

// A pathBook remembers the paths of the tags that this node has marked or given to the CDN, and shares them
// through the store: the ledger has only hashes. Whatever it has forgotten is purged as allPaths.
type pathBook struct {
	mappings mappings
	store    store.Shared // nil without one
	key      string
	limit    int // bytes in each generation
	unshared chan store.Write

	mu         sync.Mutex
	young, old map[ledger.Tag]string // paths between spaces
	bytes      int
	turnAt     time.Time
}

func newPathBook(e *engine.Engine, cdn *CDN, key string) *pathBook {
	b := &pathBook{store: e.SharedStore(), key: key, limit: int(e.Budget() / 256), unshared: make(chan store.Write, 4*store.MaxBatch)}
	b.mappings, _ = parseMappings(cdn.Paths) // Check has
	return b
}

func (b *pathBook) keyOf(tag ledger.Tag) string { return fmt.Sprintf("%s:paths:%x", b.key, tag) }

func (b *pathBook) learn(tags []string) {
	for _, tag := range tags {
		b.note(tag)
	}
}

// reaches is grant.Edges.Reaches.
func (b *pathBook) reaches(tags []string, target string, learn bool) bool {
	pathsOf := b.mappings.of
	if learn {
		pathsOf = b.note
	}
	for _, tag := range tags {
		if paths := pathsOf(tag); paths != nil && !slices.ContainsFunc(paths, func(path string) bool { return reaches(path, target) }) {
			return false
		}
	}
	return true
}

// note remembers and returns the paths of a tag.
func (b *pathBook) note(name string) []string {
	paths := b.mappings.of(name)
	if paths == nil {
		return nil
	}
	tag := ledger.Hash(name)
	b.mu.Lock()
	defer b.mu.Unlock()
	// In time too, so that what is in use is written to the store again before it lapses there.
	if now := time.Now(); b.bytes > b.limit || now.After(b.turnAt) {
		b.old, b.young, b.bytes, b.turnAt = b.young, map[ledger.Tag]string{}, 0, now.Add(pathsLifetime/2)
	}
	if b.young[tag] == "" {
		text := strings.Join(paths, " ")
		b.young[tag], b.bytes = text, b.bytes+len(text)+64
		if b.store != nil {
			select {
			case b.unshared <- store.Write{Key: b.keyOf(tag), Value: []byte(text), TTL: pathsLifetime}:
			default:
			}
		}
	}
	return paths
}

func (b *pathBook) publish(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case write := <-b.unshared:
			writes := []store.Write{write}
			for len(writes) < store.MaxBatch && len(b.unshared) > 0 {
				writes = append(writes, <-b.unshared)
			}
			_ = withPatience(ctx, func(ctx context.Context) error { return b.store.Write(ctx, writes) })
		}
	}
}

// targets returns the paths of marks, or only allPaths if that is among them.
func (b *pathBook) targets(ctx context.Context, marks ledger.Set) (targets []target) {
	for tags := range slices.Chunk(slices.Collect(maps.Keys(marks)), store.MaxBatch) {
		for _, text := range b.find(ctx, tags) {
			paths := strings.Fields(text)
			if len(paths) == 0 || slices.Contains(paths, allPaths) {
				return []target{{name: allPaths}}
			}
			for _, path := range paths {
				targets = append(targets, target{name: path})
			}
		}
	}
	return targets
}

// find returns the paths of each tag, or "".
func (b *pathBook) find(ctx context.Context, tags []ledger.Tag) (texts []string) {
	var missing []string
	b.mu.Lock()
	for _, tag := range tags {
		if text := cmp.Or(b.young[tag], b.old[tag]); text != "" {
			texts = append(texts, text)
		} else {
			missing = append(missing, b.keyOf(tag))
		}
	}
	b.mu.Unlock()
	if len(missing) == 0 {
		return texts
	}
	if b.store == nil {
		return []string{""}
	}
	values, err := b.store.GetMany(ctx, missing)
	if err != nil {
		return []string{""}
	}
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}
