package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testserver"
)

func TestMain(m *testing.M) {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	m.Run()
}

// A rig is the example, started as main starts it. Its fields are each layer's URL.
type rig struct {
	t                                *testing.T
	client                           *http.Client
	front, gateway, service, backend string
}

func start(t *testing.T, s settings) *rig {
	for _, address := range []*string{&s.varnish, &s.gateway, &s.admin, &s.service, &s.standIn, &s.redis} {
		*address = "127.0.0.1:" + testserver.Port(t)
	}
	s.webhookSecret, s.log = "hush", t.Output()
	ctx, stop := context.WithCancel(context.Background())
	front, ended := make(chan string, 1), make(chan error, 1)
	go func() {
		defer close(front)
		ended <- run(ctx, s, func(url string) { front <- url })
	}()
	r := &rig{
		t: t, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: shoppers}},
		gateway: "http://" + s.gateway, service: "http://" + s.service, backend: "http://" + s.standIn,
	}
	t.Cleanup(func() {
		r.client.CloseIdleConnections()
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	if r.front = <-front; r.front == "" {
		t.FailNow()
	}
	return r
}

// in returns the rig for a subtest.
func (r rig) in(t *testing.T) *rig {
	r.t = t
	return &r
}

// A reply is a layer's answer.
type reply struct {
	status int
	header http.Header
	body   string
}

// copy names the object that Varnish answered from. It is empty if Varnish asked the gateway.
func (r reply) copy() string {
	_, object, _ := strings.Cut(r.header.Get("X-Varnish"), " ")
	return object
}

func (r reply) String() string { return fmt.Sprint(r.status, " ", r.body, " ", r.header) }

// send may be called from any goroutine. user is a token, or empty.
func (r *rig) send(method, address, user, contentType, body string) reply {
	request, _ := http.NewRequest(method, address, strings.NewReader(body))
	request.Host = "shop.example" // one site, whichever layer is asked
	if user != "" {
		request.Header.Set("Authorization", "Bearer "+user)
	}
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := r.client.Do(request)
	if err != nil {
		r.t.Error(err)
		return reply{}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		r.t.Error(err)
	}
	return reply{response.StatusCode, response.Header, strings.TrimSpace(string(text))}
}

func (r *rig) query(layer, user, document string) reply {
	return r.send(http.MethodGet, layer+"/graphql?query="+url.QueryEscape(document), user, "", "")
}

func (r *rig) addToCart(user string, id int) reply {
	return r.send(http.MethodPost, r.front+"/graphql", user, "application/json", fmt.Sprintf(
		`{"query": "mutation($id: ID!) {addToCart(productId: $id) {quantity product {price}}}", "variables": {"id": %d}}`, id))
}

// setPrice returns once the webhook has been answered.
func (r *rig) setPrice(id, price int) {
	got := r.send(http.MethodPost, fmt.Sprint(r.backend, "/admin/products/", id), "", "application/x-www-form-urlencoded", fmt.Sprint("price=", price))
	if got.status != http.StatusOK {
		r.t.Errorf("setting a price: %v", got)
	}
}

func (r *rig) calls() (calls map[string]int) {
	if err := json.Unmarshal([]byte(r.send(http.MethodGet, r.backend+"/admin/calls", "", "", "").body), &calls); err != nil {
		r.t.Error(err)
	}
	return calls
}

// held waits until Varnish answers a query from a copy with a body, and returns which copy that is.
func (r *rig) held(user, document, body string) (object string) {
	r.t.Helper()
	testserver.Await(r.t, "Varnish to hold "+body, func() error {
		got := r.query(r.front, user, document)
		if object = got.copy(); object == "" || got.body != body {
			return errors.New(got.String())
		}
		return nil
	})
	return object
}

// expect checks a reply's body and X-Cache, unless that is given as empty.
func (r *rig) expect(got reply, xCache, body string) {
	r.t.Helper()
	if got.body != body || (xCache != "" && got.header.Get("X-Cache") != xCache) {
		r.t.Errorf("got %v\nwant %s %s", got, xCache, body)
	}
}

func (r *rig) expectCalls(name string, want int) {
	r.t.Helper()
	if got := r.calls()[name]; got != want {
		r.t.Errorf("the backend counts %d of %q, want %d", got, name, want)
	}
}

func priceOf(id int) string   { return fmt.Sprintf("{product(id: %d) {price}}", id) }
func priced(cents int) string { return fmt.Sprintf(`{"data":{"product":{"price":%d}}}`, cents) }
