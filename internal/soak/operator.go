//go:build linux

package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// This file is what an operator does to the gateways: invalidations and reloads.

// operator opens a connection for each call, which leaves none for a gateway to count.
var operator = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

// call returns the body of a 200.
func call(method, url, body string, header http.Header) (string, error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	if header != nil {
		request.Header = header
	}
	response, err := operator.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %.200s", url, response.Status, text)
	}
	return string(text), err
}

// A way to invalidate is given a body with the tags.
type way struct {
	name string
	soft bool
	send func(g *gateway, turn int, body string) (string, error)
}

var ways = []way{
	{"by the admin API", false, func(g *gateway, _ int, body string) (string, error) {
		return call(http.MethodPost, g.admin+"/v1/invalidate", body, nil)
	}},
	{"by webhook", false, func(g *gateway, turn int, body string) (string, error) {
		mac := hmac.New(sha256.New, []byte(webhookSecret))
		mac.Write([]byte(body))
		return call(http.MethodPost, g.url+"/hook", body, http.Header{
			"Content-Type": {"application/json"}, "X-Github-Event": {"push"}, "X-Github-Delivery": {strconv.Itoa(turn)},
			"X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))},
		})
	}},
	{"soft", true, func(g *gateway, _ int, body string) (string, error) {
		return call(http.MethodPost, g.admin+"/v1/expire", body, nil)
	}},
}

// invalidate is the only writer of the catalog.
func (r *run) invalidate(turn int, random *rand.Rand) {
	way, item := ways[turn%len(ways)], random.IntN(items)
	tags := []string{fmt.Sprint("item:", item)}
	for i := range 20 {
		tags = append(tags, fmt.Sprintf("endless:%d:%d", turn, i))
	}
	body, _ := json.Marshal(map[string]any{"tags": tags}) // it has only strings
	version := r.catalog[item].version.Add(1)
	if _, err := way.send(pick(random, r.gateways[:]...), turn, string(body)); err != nil {
		r.count("invalidation failed") // on a busy machine the store can be late, and the gateway says so
		return
	}
	if r.count("invalidation " + way.name); !way.soft {
		r.catalog[item].floor.Store(version)
	}
}

// reload gives the gateways a new file one after the other, as a rolling change would. Every third file is bad.
func (r *run) reload(turn int, _ *rand.Rand) {
	for _, g := range r.gateways {
		event, change := "reload good", g.reloadGood
		if turn%3 == 1 {
			event, change = "reload bad", g.reloadBad
		}
		if err := change(); err != nil {
			r.failf("%s: %s: %w", g.name, event, err)
			return
		}
		r.count(event)
	}
}

func (g *gateway) reloadGood() error {
	g.perUserSince.Store(0)
	g.generation++
	if err := g.hangUpWith(configuration(g.generation)); err != nil {
		return err
	}
	if err := eventually(g.checkGeneration); err != nil {
		return err
	}
	if isPerUser(g.generation) {
		g.perUserSince.Store(int64(g.generation))
	}
	return nil
}

func (g *gateway) reloadBad() error {
	key := fmt.Sprint("no_such_key_", g.generation)
	if err := g.hangUpWith(configuration(g.generation+1) + key + ": 1\n"); err != nil {
		return err
	}
	return eventually(func() error {
		if !strings.Contains(g.logged(), key) {
			return fmt.Errorf("the log does not name %s", key)
		}
		return g.checkGeneration()
	})
}

func (g *gateway) hangUpWith(file string) error {
	if err := g.write(file); err != nil {
		return err
	}
	return g.cmd.Process.Signal(syscall.SIGHUP)
}

// checkGeneration asks which file is in force. Each has the origin sent its own number.
func (g *gateway) checkGeneration() error {
	got, err := call(http.MethodGet, g.url+"/generation", "", nil)
	if err == nil && got != strconv.Itoa(g.generation) {
		err = fmt.Errorf("file %s is in force, not %d", got, g.generation)
	}
	return err
}

// eventually is testserver.Await for any goroutine.
func eventually(try func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
