package redis

import (
	"context"
	"strings"
	"sync"

	"github.com/redis/rueidis"

	"github.com/larder-cache/larder/internal/redisstore"
)

// maxInFlight bounds the goroutines and values that a frozen server can hold up.
const maxInFlight = 512

// conn is a redisstore.Conn over one rueidis client.
type conn struct {
	client   rueidis.Client
	sharded  bool
	secrets  []string
	inFlight chan struct{}

	// demoted is closed once the server has answered as a replica.
	demoted chan struct{}
	demote  func()
}

func newConn(client rueidis.Client, secrets []string) *conn {
	demoted := make(chan struct{})
	return &conn{
		client:   client,
		sharded:  client.Mode() == rueidis.ClientModeCluster,
		secrets:  secrets,
		inFlight: make(chan struct{}, maxInFlight),
		demoted:  demoted,
		demote:   sync.OnceFunc(func() { close(demoted) }),
	}
}

func (c *conn) Sharded() bool { return c.sharded }

// Do leaves the call to a goroutine, because rueidis ignores a context while its queue is
// full, while another call dials, and while it maps a cluster. Nor is rueidis given the
// context: it dials with it, and a handshake slower than a read's timeout would never finish.
func (c *conn) Do(ctx context.Context, commands []redisstore.Command) ([]redisstore.Reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case c.inFlight <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	done := make(chan []redisstore.Reply, 1)
	go func() {
		replies := c.send(commands)
		<-c.inFlight
		done <- replies
	}()
	select {
	case replies := <-done:
		return replies, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *conn) send(commands []redisstore.Command) []redisstore.Reply {
	if len(commands) == 1 {
		return []redisstore.Reply{c.reply(c.client.Do(context.Background(), c.build(commands[0])))}
	}
	built := make([]rueidis.Completed, len(commands))
	for i, command := range commands {
		built[i] = c.build(command)
	}
	replies := make([]redisstore.Reply, len(commands))
	for i, result := range c.client.DoMulti(context.Background(), built...) {
		replies[i] = c.reply(result)
	}
	return replies
}

// build marks no command as read-only, so that no client retries it.
func (c *conn) build(command redisstore.Command) rueidis.Completed {
	return c.client.B().Arbitrary(command.Head...).Keys(command.Keys...).Args(command.Args...).Build()
}

func (c *conn) reply(result rueidis.RedisResult) redisstore.Reply {
	message, err := result.ToMessage()
	if err != nil {
		err = translate(err, c.secrets)
		if redisstore.HasCode(err, "READONLY") {
			c.demote()
		}
		return redisstore.Reply{Err: err}
	}
	messages := []rueidis.RedisMessage{message}
	if message.IsArray() {
		messages, _ = message.ToArray()
	}
	values := make([][]byte, len(messages))
	for i := range messages {
		if messages[i].IsNil() {
			continue
		}
		// These are the bytes that rueidis read into, and it has no more use for them.
		if values[i], err = messages[i].AsBytes(); err != nil {
			return redisstore.Reply{Err: redisstore.ErrReply}
		}
		if values[i] == nil {
			values[i] = []byte{}
		}
	}
	return redisstore.Reply{Values: values}
}

// translate turns what the server sent into a ServerError. A server quotes the arguments of
// a command that it does not know, and those of a handshake include the password.
func translate(err error, secrets []string) error {
	reply, ok := rueidis.IsRedisErr(err)
	if !ok {
		return err
	}
	text, _, _ := strings.Cut(reply.Error(), ", with args")
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return redisstore.ServerError(text)
}
