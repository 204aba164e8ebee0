package upstash

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/internal/redisstore"
)

const syncTokenHeader = "Upstash-Sync-Token"

var (
	errClosed       = errors.New("the store is closed")
	errUnauthorized = errors.New("the token was rejected")
)

// transport is a redisstore.Transport, and its own Conn, over HTTP.
type transport struct {
	url, token string
	client     *http.Client
	ownsClient bool

	// syncToken makes a replica wait until it has this store's writes.
	syncToken atomic.Pointer[string]

	life context.Context // done once the store is closed
	end  context.CancelFunc
}

func newTransport(config Config) *transport {
	t := &transport{url: strings.TrimSuffix(config.URL, "/"), token: config.Token, client: config.Client}
	t.life, t.end = context.WithCancel(context.Background())
	if t.client == nil {
		t.client, t.ownsClient = newClient(), true
	}
	return t
}

func newClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSHandshakeTimeout: 5 * time.Second,
			MaxIdleConnsPerHost: 64,
			IdleConnTimeout:     time.Minute,
			ForceAttemptHTTP2:   true,
			// Without pings, HTTP/2 keeps sending requests down a connection that has died.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 2 * time.Second},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func (t *transport) close() {
	t.end()
	if t.ownsClient {
		t.client.CloseIdleConnections()
	}
}

func (t *transport) Conn(redisstore.Lane) (redisstore.Conn, error) {
	if t.life.Err() != nil {
		return nil, errClosed
	}
	return t, nil
}

func (t *transport) Sharded() bool { return false }

// Do needs no pipeline: where there are no shards, a batch is one command.
func (t *transport) Do(ctx context.Context, commands []redisstore.Command) ([]redisstore.Reply, error) {
	replies := make([]redisstore.Reply, len(commands))
	for i, command := range commands {
		replies[i].Values, replies[i].Err = t.send(ctx, command)
	}
	return replies, nil
}

func (t *transport) send(ctx context.Context, command redisstore.Command) ([][]byte, error) {
	body, err := json.Marshal(slices.Concat(command.Head, command.Keys, command.Args))
	if err != nil {
		return nil, err
	}
	response, err := t.post(ctx, "", "application/json", body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	// Tokens cannot be compared, and that of a slow read could replace that of a later write.
	if token := response.Header.Get(syncTokenHeader); token != "" && command.Head[0] != "MGET" {
		t.syncToken.Store(&token)
	}
	if body, err = io.ReadAll(response.Body); err != nil {
		return nil, err
	}
	return parseResult(body)
}

// post returns a response only if it is a success.
func (t *transport) post(ctx context.Context, path, accept string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+t.token)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", accept)
	if token := t.syncToken.Load(); token != nil {
		request.Header.Set(syncTokenHeader, *token)
	}
	response, err := t.client.Do(request)
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	return nil, t.failure(response)
}

func (t *transport) failure(response *http.Response) error {
	switch response.StatusCode {
	case http.StatusUnauthorized:
		return errUnauthorized
	case http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge:
		var reply struct{ Error string }
		if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&reply) == nil && reply.Error != "" {
			return redisstore.ServerError(strings.ReplaceAll(strings.TrimPrefix(reply.Error, "ERR "), t.token, "***"))
		}
	}
	return fmt.Errorf("HTTP status %d", response.StatusCode)
}

// parseResult reads a string or an array of strings and nulls, which is all that the store asks for.
func parseResult(body []byte) ([][]byte, error) {
	var reply struct{ Result any }
	if json.Unmarshal(body, &reply) != nil || reply.Result == nil {
		return nil, redisstore.ErrReply
	}
	items, ok := reply.Result.([]any)
	if !ok {
		items = []any{reply.Result}
	}
	values := make([][]byte, len(items))
	for i, item := range items {
		if text, ok := item.(string); ok {
			values[i] = []byte(text)
		} else if item != nil {
			return nil, redisstore.ErrReply
		}
	}
	return values, nil
}

// isRefusal reports whether err is one that waiting will not cure.
func isRefusal(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || errors.Is(err, errUnauthorized) || errors.Is(err, http.ErrSchemeMismatch) ||
		redisstore.HasCode(err, "NOPERM", "WRONGPASS")
}
