// Package upstashfront puts Upstash's REST API in front of a real Redis, for tests.
//
// It has the part of that API that takes JSON, and its limit on a request. It refuses the
// script flags that Upstash does not document, and is never eventually consistent.
package upstashfront

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/larder-cache/larder/internal/testserver"
)

const maxRequest = 10_000_000

type front struct {
	redis    rueidis.Client
	token    string
	requests atomic.Uint64
}

// Start serves the Redis at redisAddr until the test ends.
func Start(t testserver.T, redisAddr string) (url, token string) {
	t.Helper()
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress:       []string{redisAddr},
		ForceSingleClient: true,
		AlwaysRESP2:       true, // whose replies are those of the REST API
		AlwaysPipelining:  true,
		DisableCache:      true,
		DisableRetry:      true,
	})
	if err != nil {
		t.Fatalf("%v", err)
	}
	f := &front{redis: client, token: rand.Text()}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{$}", f.command)
	mux.HandleFunc("POST /pipeline", f.pipeline)
	mux.HandleFunc("POST /subscribe/{channel}", f.subscribe)
	server := httptest.NewServer(f.guard(mux))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		client.Close()
	})
	return server.URL, f.token
}

type object = map[string]any

func (f *front) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+f.token {
			respond(w, http.StatusUnauthorized, object{"error": "WRONGPASS invalid password"})
			return
		}
		w.Header().Set("Upstash-Sync-Token", strconv.FormatUint(f.requests.Add(1), 16))
		r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
		next.ServeHTTP(w, r)
	})
}

func (f *front) command(w http.ResponseWriter, r *http.Request) {
	var words []any
	if !decode(w, r, &words) {
		return
	}
	reply, status := f.run(r, words), http.StatusOK
	if reply["error"] != nil {
		status = http.StatusBadRequest
	}
	respond(w, status, reply)
}

func (f *front) pipeline(w http.ResponseWriter, r *http.Request) {
	var commands [][]any
	if !decode(w, r, &commands) {
		return
	}
	replies := make([]object, len(commands))
	for i, words := range commands {
		replies[i] = f.run(r, words)
	}
	respond(w, http.StatusOK, replies)
}

func (f *front) run(r *http.Request, words []any) object {
	args := make([]string, len(words))
	for i, word := range words {
		args[i] = fmt.Sprint(word)
	}
	if len(args) == 0 || args[0] == "" || strings.HasSuffix(strings.ToUpper(args[0]), "SUBSCRIBE") {
		return object{"error": "ERR unsupported command"}
	}
	if len(args) > 1 && strings.EqualFold(args[0], "EVAL") {
		if first, _, _ := strings.Cut(args[1], "\n"); strings.HasPrefix(first, "#!") && first != "#!lua flags=no-writes" {
			return object{"error": "ERR unsupported script flags"}
		}
	}
	result, err := f.redis.Do(r.Context(), f.redis.B().Arbitrary(args...).Build()).ToAny()
	if err != nil && !rueidis.IsRedisNil(err) {
		return object{"error": err.Error()}
	}
	if r.Header.Get("Upstash-Encoding") == "base64" && result != "OK" {
		result = inBase64(result)
	}
	return object{"result": result} // encoding/json replaces invalid UTF-8, as Upstash does
}

func inBase64(result any) any {
	switch result := result.(type) {
	case string:
		return base64.StdEncoding.EncodeToString([]byte(result))
	case []any:
		for i, item := range result {
			result[i] = inBase64(item)
		}
	}
	return result
}

func (f *front) subscribe(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	events := make(chan string)
	send := func(event string) {
		select {
		case events <- event:
		case <-ctx.Done():
		}
	}
	client, _ := f.redis.Dedicate()
	defer func() {
		cancel() // or a hook that is waiting to send would hold up Close
		client.Close()
	}()
	ended := client.SetPubSubHooks(rueidis.PubSubHooks{
		OnSubscription: func(s rueidis.PubSubSubscription) { send(fmt.Sprintf("%s,%s,%d", s.Kind, s.Channel, s.Count)) },
		OnMessage:      func(m rueidis.PubSubMessage) { send("message," + m.Channel + "," + m.Message) },
	})
	go client.Do(ctx, client.B().Subscribe().Channel(r.PathValue("channel")).Build())

	w.Header().Set("Content-Type", "text/event-stream")
	for {
		select {
		case event := <-events:
			fmt.Fprintf(w, "data: %s\n\n", event)
			_ = http.NewResponseController(w).Flush() // if it fails, the context ends
		case err := <-ended:
			fmt.Fprintf(w, ": %v\n\n", err) // a comment
			return
		case <-ctx.Done():
			return
		}
	}
}

func decode(w http.ResponseWriter, r *http.Request, into any) bool {
	decoder := json.NewDecoder(r.Body)
	decoder.UseNumber()
	err := decoder.Decode(into)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		respond(w, http.StatusBadRequest, object{"error": "ERR max request size exceeded"})
	} else if err != nil {
		respond(w, http.StatusBadRequest, object{"error": "ERR failed to parse command"})
	}
	return err == nil
}

func respond(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}
