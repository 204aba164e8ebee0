package larder_test

import (
	"context"
	"encoding/xml"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/larder-cache/larder"
)

// mapStore stands for a store that several processes share.
type mapStore struct{ values sync.Map }

func (s *mapStore) Get(_ context.Context, key string) ([]byte, bool, error) {
	value, found := s.values.Load(key)
	data, _ := value.([]byte)
	return data, found, nil
}

func (s *mapStore) Set(_ context.Context, key string, value []byte, _ time.Duration) error {
	s.values.Store(key, value)
	return nil
}

func (s *mapStore) Delete(_ context.Context, key string) error {
	s.values.Delete(key)
	return nil
}

func ExampleConfig_store() {
	store := new(mapStore)
	run := func(deploy string) {
		cache, _ := larder.New(larder.Config{Store: store, StoreTimeout: 5 * time.Second, Name: "shop", Deploy: deploy})
		defer cache.Close()
		load := func(_ context.Context, key string) (string, error) { return key, nil }

		page, _ := larder.Define(cache, "page", larder.Long, load).Get(context.Background(), "/")
		place, _ := larder.Define(cache, "place", larder.Long, load, larder.Options[string, string]{AcrossDeploys: true}).
			Get(context.Background(), "Leeds")
		fmt.Println(deploy, "page:", page.Status, "place:", place.Status)
	}
	run("v1")
	run("v1")
	run("v2")
	// Output:
	// v1 page: miss place: miss
	// v1 page: hit place: hit
	// v2 page: miss place: hit
}

type xmlCodec struct{}

func (xmlCodec) Marshal(value any) ([]byte, error)      { return xml.Marshal(value) }
func (xmlCodec) Unmarshal(data []byte, value any) error { return xml.Unmarshal(data, value) }

func ExampleCodec() {
	type Account struct {
		Name  string
		Email string `json:"-"`
	}
	cache, _ := larder.New(larder.Config{Store: new(mapStore), Logger: slog.New(slog.DiscardHandler)})
	defer cache.Close()
	load := func(context.Context, int) (Account, error) { return Account{"Ann", "ann@example.com"}, nil }

	fmt.Println(larder.Define(cache, "account", larder.Long, load).Err())
	fmt.Println(larder.Define(cache, "account", larder.Long, load, larder.Options[int, Account]{Codec: xmlCodec{}}).Err())
	// Output:
	// larder: query "account": larder_test.Account would lose data in the store: field Email is tagged json:"-", so it would come back empty (change the type, or set Options.Codec or Options.MemoryOnly)
	// <nil>
}
