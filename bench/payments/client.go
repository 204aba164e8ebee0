package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// A client plays the steps of some users, in order.
type client struct {
	http     *http.Client
	nodes    [2]string
	accounts map[int]*account

	tally
}

type tally struct {
	hits []time.Duration
	// answers counts the reads by X-Cache.
	answers map[string]int
	// checked counts the reads by a user who had written, and wrong those that did not show it.
	writes, checked, wrong int
}

func newClient(nodes [2]string) *client {
	c := &client{http: &http.Client{Transport: &http.Transport{}, Timeout: time.Minute}, nodes: nodes, accounts: map[int]*account{}}
	c.answers = map[string]int{}
	return c
}

// clients bounds the requests in flight.
const clients = 16

// play makes each request at its time divided by speed, or as soon after as it can.
func play(nodes [2]string, steps []step, speed float64) (total tally, err error) {
	var group sync.WaitGroup
	var mu sync.Mutex
	total.answers = map[string]int{}
	began := time.Now()
	for n := range clients {
		group.Go(func() {
			c := newClient(nodes)
			defer c.http.CloseIdleConnections()
			var failure error
			for _, s := range steps {
				if s.user%clients == n && failure == nil {
					time.Sleep(time.Until(began.Add(time.Duration(float64(s.at) / speed))))
					failure = c.take(s)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			err = errors.Join(err, failure)
			total.add(c.tally)
		})
	}
	group.Wait()
	return total, err
}

// readAlone times the hits among the steps' reads, made one at a time as nearly all would be at the real rate.
func readAlone(nodes [2]string, steps []step) ([]time.Duration, error) {
	c := newClient(nodes)
	defer c.http.CloseIdleConnections()
	for _, s := range steps {
		s.writes = false
		if err := c.take(s); err != nil {
			return nil, err
		}
	}
	return c.hits, nil
}

func (t *tally) add(other tally) {
	t.hits = append(t.hits, other.hits...)
	t.writes, t.checked, t.wrong = t.writes+other.writes, t.checked+other.checked, t.wrong+other.wrong
	for status, n := range other.answers {
		t.answers[status] += n
	}
}

func (c *client) take(s step) error {
	if s.writes {
		if err := c.write(s); err != nil {
			return err
		}
	}
	path := map[string]string{
		history: "/transactions", userStats: "/stats/me", providerStats: "/stats/providers/" + s.provider, globalStats: "/stats",
	}[s.endpoint]
	began := time.Now()
	body, status, err := c.call(s.node, s.user, http.MethodGet, path, "")
	took := time.Since(began)
	if err != nil {
		return err
	}
	if c.answers[status]++; status == "HIT" {
		c.hits = append(c.hits, took)
	}
	if a := c.accounts[s.user]; a != nil && (s.endpoint == history || s.endpoint == userStats) {
		shown, err := a.shownBy(s.endpoint, body)
		if c.checked++; !shown {
			c.wrong++
		}
		return err
	}
	return nil
}

func (c *client) write(s step) error {
	a := c.accounts[s.user]
	if a == nil {
		a = &account{}
		c.accounts[s.user] = a
	}
	method, path, request := a.next(s)
	body, _, err := c.call(1-s.node, s.user, method, path, request)
	if c.writes++; err != nil {
		return err
	}
	return a.record(body)
}

func (c *client) call(node, user int, method, path, body string) (answer []byte, cacheStatus string, err error) {
	request, err := http.NewRequest(method, c.nodes[node]+path, strings.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	request.Header.Set("Authorization", fmt.Sprint("Bearer user-", user))
	response, err := c.http.Do(request)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, response.Header.Get("X-Cache"), err
}
