package redis

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/redis/rueidis"
)

var errUnsubscribed = errors.New("the subscription has ended")

// Subscribe leaves the connection to a goroutine, because rueidis neither dials it nor
// closes it with a context.
func (t *transport) Subscribe(ctx context.Context, channel string, receive func(string)) error {
	l, err := t.current()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// That goroutine may outlive this call, and receive must not.
	var mu sync.Mutex
	returned := false
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		returned = true
	}()
	failed := make(chan error, 1)
	go func() {
		failed <- l.control.subscribe(ctx, channel, func(message string) {
			mu.Lock()
			defer mu.Unlock()
			if !returned {
				receive(message)
			}
		})
	}()
	select {
	case err := <-failed:
		return translate(err, l.control.secrets)
	case <-ctx.Done():
		return ctx.Err()
	case <-t.life.Done():
		return errClosed
	}
}

// subscribe takes a connection of its own, so that leaving a channel ends no other subscription.
func (c *conn) subscribe(ctx context.Context, channel string, receive func(string)) error {
	client, _ := c.client.Dedicate()
	defer client.Close()
	if c.sharded {
		// Any server would do, but the first key picks the one that publishes, and saves a hop.
		client.Do(ctx, client.B().Zscore().Key(channel).Member("").Build())
	}
	ended := client.SetPubSubHooks(rueidis.PubSubHooks{
		OnSubscription: func(rueidis.PubSubSubscription) { receive("") },
		OnMessage:      func(m rueidis.PubSubMessage) { receive(m.Message) },
	})
	if err := client.Do(ctx, client.B().Subscribe().Channel(channel).Build()).Error(); err != nil {
		return err
	}
	select {
	case err := <-ended:
		return cmp.Or(err, errUnsubscribed)
	case <-ctx.Done():
		return ctx.Err()
	}
}
