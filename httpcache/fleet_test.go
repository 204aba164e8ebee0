package httpcache_test

import (
	"context"
	"encoding/hex"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/envelope"
	"github.com/larder-cache/larder/internal/memstore"
	"github.com/larder-cache/larder/store"
)

// poll is the longest that a node leaves another's lock alone.
const poll = 100 * time.Millisecond

// A fleetStore is a shared store whose ledger can be put out of reach.
type fleetStore struct {
	*memstore.Store
	down atomic.Bool
}

func (s *fleetStore) Sync(ctx context.Context, name string, request store.Request) (store.Update, error) {
	if s.down.Load() {
		return store.Update{}, errors.New("connection refused")
	}
	return s.Store.Sync(ctx, name, request)
}

// inFleet gives a test two nodes on one store, each with an origin of its own.
func inFleet(t *testing.T, name string, test func(a, b *rig, shared *fleetStore)) {
	t.Helper()
	usual.inFleet(t, name, test)
}

func (s setup) inFleet(t *testing.T, name string, test func(a, b *rig, shared *fleetStore)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			shared := &fleetStore{Store: memstore.New(1000)}
			a, b := newNode(t, s, shared), newNode(t, s, shared)
			test(a, b, shared)
			synctest.Wait()
			if n := a.cache.Stats().InFlightBytes + b.cache.Stats().InFlightBytes; n != 0 {
				t.Errorf("%d bytes are still in flight", n)
			}
		})
	})
}

func TestResponsesAcrossAFleet(t *testing.T) {
	const anHour = "Cache-Control: max-age=3600"

	inFleet(t, "another node's hit is the same in every way", func(a, b *rig, shared *fleetStore) {
		body := text("a page", 125<<10)
		a.store("/p?token=secret", body, anHour, "Content-Type: text/html", "Content-Language: en", "X-Odd: \xff", "Link: <a>", "Link: <b>")
		advance(time.Minute)
		for _, header := range [][]string{nil, {"Accept-Encoding: gzip"}, {"Range: bytes=5-9"}, {"If-Modified-Since: " + date(0)}} {
			here, there := a.get("/p?token=secret", header...).complete(), b.get("/p?token=secret", header...).complete()
			there.is("HIT", here.status, string(here.body)).has("Age: 60")
			var sent, copied strings.Builder
			here.header.Write(&sent)
			if there.header.Write(&copied); sent.String() != copied.String() {
				a.Errorf("for %q the headers are\n%s\nand\n%s", header, &sent, &copied)
			}
		}
		if hits := b.cache.Stats().StoreHits; hits != 1 || strings.Contains(strings.Join(shared.Keys(), " "), "secret") {
			a.Errorf("%d hits came from the store, whose keys are %q", hits, shared.Keys())
		}
	})

	inFleet(t, "each variant is found, and one that is missing is fetched", func(a, b *rig, _ *fleetStore) {
		for _, language := range []string{"en", "fr"} {
			a.answer(200, language, anHour, "Vary: Accept-Language")
			a.get("/p", "Accept-Language: "+language).is("MISS", 200, language)
		}
		b.get("/p", "Accept-Language: fr").is("HIT", 200, "fr")
		b.get("/p", "Accept-Language: en").is("HIT", 200, "en")
		b.answer(200, "de", anHour, "Vary: Accept-Language")
		b.get("/p", "Accept-Language: de").is("MISS", 200, "de")
		a.get("/p", "Accept-Language: de").is("HIT", 200, "de")
	})

	inFleet(t, "a request waits for another node's load", func(a, b *rig, _ *fleetStore) {
		first := a.get("/p", "Accept-Language: en")
		same, other := b.get("/p", "Accept-Language: en").waiting(), b.get("/p", "Accept-Language: fr").waiting()
		advance(5 * time.Second)
		b.asked(0)
		a.turn().answer(200, "en", anHour, "Vary: Accept-Language")
		advance(poll)
		b.turn().answer(200, "fr", anHour, "Vary: Accept-Language")
		first.is("MISS", 200, "en")
		same.is("HIT", 200, "en")
		other.is("MISS", 200, "fr")
	})

	inFleet(t, "nothing of one user's reaches the store or another node", func(a, b *rig, shared *fleetStore) {
		ann, bob := a.get("/me"), b.get("/me").waiting()
		a.turn().answer(200, "ann", "Cache-Control: public, max-age=60", "Set-Cookie: session=ann")
		advance(poll)
		b.turn().answer(200, "bob", "Cache-Control: private")
		ann.is("BYPASS", 200, "ann")
		bob.is("BYPASS", 200, "bob").has("Set-Cookie: ")
		if advance(5 * time.Second); slices.ContainsFunc(shared.Keys(), func(key string) bool { return !strings.Contains(key, ":node:") }) {
			a.Errorf("the store has %q", shared.Keys())
		}
	})

	inFleet(t, "a stored response is still kept from requests with credentials", func(a, b *rig, _ *fleetStore) {
		a.store("/p", "anonymous", anHour)
		b.answer(200, "bob", anHour)
		b.get("/p", "Cookie: session=bob").is("BYPASS", 200, "bob")
	})

	inFleet(t, "an unreachable origin is tried once, and an error page is not shared", func(a, b *rig, _ *fleetStore) {
		a.get("/down")
		waiter := b.get("/down").waiting()
		a.turn().answer(502, "no origin")
		advance(poll)
		waiter.is("MISS", 502, "Bad Gateway\n")
		b.asked(0)

		a.get("/broken")
		waiter = b.get("/broken").waiting()
		a.turn().answer(500, "about the first client")
		advance(poll)
		b.turn().answer(200, "fine", anHour)
		waiter.is("MISS", 200, "fine")
	})

	inFleet(t, "an endless body does not hold another node up for long", func(a, b *rig, _ *fleetStore) {
		first, second := a.get("/feed"), b.get("/feed")
		endless := a.turn().stream("one", anHour)
		advance(store.LockPeriod + time.Second)
		b.turn().answer(200, "own", anHour)
		second.is("MISS", 200, "own")
		endless.end()
		first.is("MISS", 200, "one")
	})

	inFleet(t, "a tag and a write each reach the other node", func(a, b *rig, _ *fleetStore) {
		a.store("/p", "v1", anHour, "Cache-Tag: t")
		b.get("/p").is("HIT", 200, "v1")
		a.invalidate("t")
		b.store("/p", "v2", anHour)
		a.answer(204, "")
		a.do("PUT", "/p").is("BYPASS", 204, "")
		b.store("/p", "v3", anHour)
	})

	inFleet(t, "a refresh or a revalidation is made by one node", func(a, b *rig, _ *fleetStore) {
		header := []string{"Cache-Control: max-age=60, stale-while-revalidate=60", `Etag: "1"`}
		a.store("/p", "v1", header...)
		advance(90 * time.Second)
		b.answer(304, "", header...)
		b.get("/p").is("STALE", 200, "v1")
		b.originSaw(`If-None-Match: "1"`)
		a.get("/p").is("STALE", 200, "v1")
		a.get("/p").is("HIT", 200, "v1")
		a.asked(1)
	})

	inFleet(t, "a response that has become private leaves the store", func(a, b *rig, _ *fleetStore) {
		a.store("/p", "public", "Cache-Control: max-age=60")
		advance(2 * time.Minute)
		a.answer(200, "mine", "Cache-Control: private")
		a.get("/p").is("BYPASS", 200, "mine")
		b.answer(502, "down")
		b.get("/p").is("BYPASS", 502, "down")
	})

	inFleet(t, "a node that is cut off says so, or goes to the origin", func(a, _ *rig, shared *fleetStore) {
		a.store("/lenient", "v1", anHour)
		a.store("/strict", "v1", "Cache-Control: max-age=3600, must-revalidate", `Etag: "1"`)
		shared.down.Store(true)
		advance(store.LeasePeriod)
		a.answer(200, "v2", anHour)
		a.get("/lenient").is("STALE", 200, "v1").says("detail=unconfirmed")
		a.get("/strict").is("MISS", 200, "v2")
		a.originSaw("If-None-Match: ")
	})

	inFleet(t, "after the ledger is lost, memory is unconfirmed until it is reloaded", func(a, _ *rig, shared *fleetStore) {
		a.store("/p", "v1", anHour)
		shared.Restart()
		advance(time.Second)
		a.answer(200, "v2", anHour)
		a.get("/p").is("STALE", 200, "v1").says("detail=unconfirmed")
		a.get("/p").is("HIT", 200, "v2")
	})

	inFleet(t, "middlewares need names of their own, and keep their responses apart", func(a, b *rig, _ *fleetStore) {
		a.store("/p", "shop", anHour)
		if _, err := httpcache.New(b.cache, httpcache.Config{Proxy: true}); err == nil || !strings.Contains(err.Error(), "Config.Name") {
			a.Fatalf("a second middleware without a name gave the error %v", err)
		}
		named, err := httpcache.New(b.cache, httpcache.Config{Name: "back office"})
		if err != nil {
			a.Fatal(err)
		}
		b.handler = named.Handler(http.HandlerFunc(b.serveOrigin))
		b.store("/p", "back office", anHour)
	})
}

// The fixture is what this format's first release stored for the request below: keys, and the payloads of their envelopes.
func TestStoredResponsesOfVersion1(t *testing.T) {
	inFleet(t, "are served", func(a, _ *rig, shared *fleetStore) {
		fixture, err := os.ReadFile("testdata/stored-v1.txt")
		if err != nil {
			a.Fatal(err)
		}
		ledger, err := shared.Sync(a.Context(), "larder", store.Request{})
		for line := range strings.Lines(string(fixture)) {
			key, text, _ := strings.Cut(strings.TrimSpace(line), " ")
			payload, unreadable := hex.DecodeString(text)
			data, unwritable := envelope.NewFormat(1<<20).Encode(key, &envelope.Envelope{ID: 1, Epoch: ledger.Epoch, Born: time.Now(), MaxAge: time.Hour, Payload: payload})
			err = errors.Join(err, unreadable, unwritable, shared.Set(a.Context(), key, data, time.Hour))
		}
		if err != nil {
			a.Fatal(err)
		}
		a.get("/p?q=1", "Accept-Language: en", "Cookie: a=b").is("HIT", 200, "hello").
			has("Cache-Control: public, max-age=3600", "Content-Type: text/plain", "Content-Language: en", `Etag: "1"`, "Vary: Accept-Language")
	})
}
