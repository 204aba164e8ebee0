package httpcache_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A resource is a URL of the stress test. Each of its bodies says throughout
// whose it is and which version, so that any mixing shows.
type resource struct {
	header   []string
	size     int
	declared bool
	// selects is the request header that the body depends on.
	selects string

	version atomic.Int64
	// floor is a version whose invalidation has returned: no later read may get an older one.
	floor atomic.Int64
}

func (s *resource) body(path string, q *http.Request, version int64) string {
	label := fmt.Sprintf("%s for %q version %d\n", path, q.Header.Get(s.selects), version)
	return strings.Repeat(label, s.size/len(label)+1)[:s.size]
}

func (s *resource) serve(w http.ResponseWriter, q *http.Request, random *rand.Rand) {
	pause := func() { time.Sleep(time.Duration(random.IntN(3)*random.IntN(8)) * time.Millisecond) }
	version := s.version.Load()
	body := s.body(q.URL.Path, q, version)
	etag := fmt.Sprintf(`"%d-%x"`, version, q.Header.Get(s.selects))
	pause()
	if random.IntN(20) == 0 {
		w.WriteHeader(502)
		return
	}
	addLines(w.Header(), append(lines(plainText, "Etag: "+etag, fmt.Sprint("X-Version: ", version), "Cache-Tag: "+q.URL.Path), s.header...))
	if q.Header.Get("If-None-Match") == etag {
		w.WriteHeader(304)
		return
	}
	if s.declared {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	for part := range slices.Chunk([]byte(body), len(body)/4+1) {
		if _, err := w.Write(part); err != nil {
			return
		}
		if pause(); random.IntN(100) == 0 {
			panic(http.ErrAbortHandler)
		}
	}
}

func TestBodiesAreNeverMixedBetweenUsersOrVersions(t *testing.T) {
	const seed, workers, rounds = 1, 24, 50
	const fleeting = "Cache-Control: max-age=1, stale-while-revalidate=1"
	resources := []*resource{
		{size: 600, header: lines(fleeting + ", public")},
		{size: 40 << 10, declared: true, header: lines("Cache-Control: public, max-age=1")},
		{size: 400 << 10, header: lines(shared)}, // over the limit
		{size: 600, selects: "Cookie", header: lines(fleeting)},
		{size: 600, selects: "Cookie", header: lines(fleeting, "Vary: Cookie")},
		{size: 600, selects: "Cookie", header: lines("Cache-Control: private, max-age=60")},
		{size: 600, selects: "Cookie", declared: true, header: lines("Cache-Control: no-cache")},
		{size: 600, selects: "Accept-Language", header: lines(fleeting+", public", "Vary: Accept-Language")},
	}
	setup{memory: 2 << 20, Config: objectLimit(64 << 10)}.run(t, func(r *rig) {
		var fetches atomic.Uint64
		r.serve(func(w http.ResponseWriter, q *http.Request) {
			i, _ := strconv.Atoi(q.URL.Path[1:])
			if q.Method == "PUT" {
				io.WriteString(w, fmt.Sprint(resources[i].version.Add(1)))
				return
			}
			resources[i].serve(w, q, rand.New(rand.NewPCG(seed, fetches.Add(1))))
		})

		var answers atomic.Int64
		var group sync.WaitGroup
		for worker := range uint64(workers) {
			group.Go(func() {
				random := rand.New(rand.NewPCG(worker, seed))
				for range rounds {
					time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
					i := random.IntN(len(resources))
					s, path := resources[i], fmt.Sprint("/", i)
					if random.IntN(6) == 0 {
						s.change(r, path, random)
					}
					if s.read(r, path, random) {
						answers.Add(1)
					}
				}
			})
		}
		group.Wait()
		advance(time.Second) // for the last refreshes

		if stats := r.cache.Stats(); answers.Load() < workers*rounds/2 || min(stats.Hits, stats.Misses, stats.Stale, stats.Bypasses) == 0 {
			r.Errorf("the test proved little: %d whole answers, %+v", answers.Load(), stats.Counts)
		}
	})
}

func (s *resource) change(r *rig, path string, random *rand.Rand) {
	var version int64
	var err error
	switch random.IntN(3) {
	case 0:
		c := r.client("PUT", path)
		c.run(r.handler)
		version, err = strconv.ParseInt(string(c.body), 10, 64)
	case 1:
		version = s.version.Add(1)
		err = r.cache.Invalidate(r.Context(), r.urlTag(path), path)
	default:
		s.version.Add(1)
		err = r.cache.Expire(r.Context(), path)
	}
	if err != nil {
		r.Error(err)
	}
	s.floor.Store(max(version, s.floor.Load())) // a lost race leaves it lower, which only checks less
}

// read makes one request, checks its answer and reports whether that was a whole 200.
func (s *resource) read(r *rig, path string, random *rand.Rand) bool {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	c := r.client("GET", path, pick("X-Anonymous: 1", "Cookie: s=ann", "Cookie: s=bob"),
		"Accept-Language: "+pick("en", "de"), "Accept-Encoding: "+pick("gzip", "identity", "identity"))
	switch delay := time.Duration(random.IntN(60)) * time.Millisecond; random.IntN(10) {
	case 0:
		defer time.AfterFunc(delay, c.cancel).Stop()
	case 1:
		c.stalled = make(chan struct{})
		time.AfterFunc(delay, func() { close(c.stalled) })
	}
	floor := s.floor.Load()
	left := false
	c.run(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
		r.handler.ServeHTTP(w, q)
		left = q.Context().Err() != nil
	}))
	if c.panicked != nil && c.panicked != any(http.ErrAbortHandler) {
		r.Errorf("%s panicked: %v", path, c.panicked)
	}
	if c.status != 200 {
		return false
	}

	whole := c.panicked == nil && !left
	version, _ := strconv.ParseInt(c.header.Get("X-Version"), 10, 64)
	want := s.body(path, c.request, version)
	got, _ := c.plain()
	if version < floor || !strings.HasPrefix(want, got) || (whole && got != want) {
		r.Errorf("%s %v got %s (%s)\nwant %s, of version %d or later", path, c.request.Header, brief(got), c.header.Get("Cache-Status"), brief(want), floor)
	}
	return whole
}
