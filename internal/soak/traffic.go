//go:build linux

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"
)

// A kind is a sort of request, and how many of each round are of that sort.
type kind struct {
	name  string
	share int
	make  func(*visit)
}

var kinds = []kind{
	{"public", 14, func(v *visit) { v.get("public", "") }},
	{"without a rule", 8, func(v *visit) { v.header, v.item = http.Header{}, v.item%8; v.get("plain", "") }},
	{"per user", 8, func(v *visit) { v.get("user", v.user) }},
	{"by credential", 6, func(v *visit) { v.get("auto", v.user) }},
	{"under a changing scope", 6, (*visit).getChanging},
	{"not stored", 2, func(v *visit) { v.get("unstored", v.user) }},
	{"ESI", 6, (*visit).getTemplate},
	{"GraphQL", 8, (*visit).query},
	{"range", 4, (*visit).getRange},
	{"conditional", 6, (*visit).getConditionally},
	{"endless URL", 24, (*visit).getEndless},
	{"large", 1, func(v *visit) { v.get("large", "") }},
	{"streamed", 2, func(v *visit) { v.get("streamed", "") }},
	{"slow client", 1, func(v *visit) { v.pause = 20 * time.Millisecond; v.get(pick(v.random, "large", "huge"), "") }},
	{"stalled client", 1, func(v *visit) { v.stall = clientTimeout * 3 / 2; v.get(pick(v.random, "large", "huge"), "") }},
	{"vanishing client", 2, (*visit).vanish},
	{"unfinished request", 1, (*visit).leaveUnfinished},
}

var round = func() (round []*kind) {
	for i := range kinds {
		for range kinds[i].share {
			round = append(round, &kinds[i])
		}
	}
	return round
}()

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (r *run) visit(turn int, random *rand.Rand) {
	const stride = 37 // prime, so that a round has every kind, and they are mixed
	v := &visit{
		run: r, turn: turn, random: random, kind: round[turn*stride%len(round)],
		gateway: pick(random, r.gateways[:]...), client: pick(random, r.clients[:]...),
		item: min(random.IntN(items), random.IntN(items)), user: pick(random, "ann", "bob", "cy"), header: http.Header{},
	}
	if random.IntN(2) == 0 {
		v.header.Set("Authorization", "Bearer "+v.user)
	} else {
		v.header.Set("Cookie", fmt.Sprintf("_ga=%d; session=%s", turn, v.user))
	}
	if random.IntN(2) == 0 {
		v.header.Set("Accept-Encoding", "gzip")
	}
	v.kind.make(v)
}

func (v *visit) target(section string) string { return fmt.Sprintf("/%s/%d", section, v.item) }

// expect must be called before the request is sent.
func (v *visit) expect(target, user string) expectation {
	p := page{target, user}
	return expectation{page: p, floor: v.catalog[p.item()].floor.Load()}
}

func (v *visit) get(section, user string) {
	want := v.expect(v.target(section), user)
	v.judge(v.ask(want.target, ""), want)
}

func (v *visit) getEndless() {
	want := v.expect(fmt.Sprintf("/endless/%d?n=%d", items, v.turn), "")
	v.judge(v.ask(want.target, ""), want)
}

// getChanging allows a shared page unless the rule was per user from before the request until after it.
func (v *visit) getChanging() {
	want, before := v.expect(v.target("changing"), v.user), v.gateway.perUserSince.Load()
	got := v.ask(want.target, "")
	want.mayBeShared = before == 0 || before != v.gateway.perUserSince.Load()
	v.judge(got, want)
}

func (v *visit) getTemplate() {
	fragments := fragmentsOf(v.item)
	want := []expectation{v.expect(v.target("template"), ""), v.expect(fragments[0], ""), v.expect(fragments[1], v.user)}
	v.judge(v.ask(want[0].target, ""), want...)
}

func (v *visit) query() {
	want := v.expect(v.target("graphql"), v.user)
	v.header.Set("Content-Type", "application/json")
	// The comment makes an endless series of documents.
	document := pick(v.random, itemQuery, itemQuery, fmt.Sprint(itemQuery, " #", v.turn))
	got := v.ask("/graphql", fmt.Sprintf(`{"query":%q,"variables":{"id":%d}}`, document, v.item))
	if got != nil && got.StatusCode == http.StatusOK {
		got.body = []byte(strings.TrimSuffix(strings.TrimPrefix(string(got.body), `{"data":{"item":{"text":"`), `"}}}`))
		if got.broken { // it may end among the fields that the gateway added
			got.body = got.body[:min(len(got.body), 99)]
		}
	}
	v.judge(got, want)
}

func (v *visit) getRange() {
	want := v.expect(v.target(pick(v.random, "public", "public", "large")), "")
	want.from, want.length = v.random.IntN(want.size()-500), 200+v.random.IntN(300)
	v.header.Del("Accept-Encoding")
	v.header.Set("Range", fmt.Sprintf("bytes=%d-%d", want.from, want.from+want.length-1))
	v.judge(v.ask(want.target, ""), want)
}

func (v *visit) getConditionally() {
	want := v.expect(v.target("public"), "")
	v.held = max(0, want.floor-v.random.Int64N(2))
	v.header.Set("If-None-Match", etagOf(v.held))
	v.judge(v.ask(want.target, ""), want)
}

// vanish leaves while the response is loaded or sent: with a reset of the connection, or of its stream.
func (v *visit) vanish() {
	target := v.target(pick(v.random, "streamed", "huge", "large"))
	after := time.Duration(1+v.random.IntN(40)) * time.Millisecond
	if v.client == v.clients[1] {
		hasty := &http.Client{Transport: v.client.Transport, Timeout: after}
		if response, err := hasty.Do(v.request(target, "")); err == nil {
			time.Sleep(after)
			response.Body.Close()
		}
	} else if conn := v.send("GET " + target + " HTTP/1.1\r\nHost: " + site + "\r\n\r\n"); conn != nil {
		time.Sleep(after)
		_ = conn.SetLinger(0) // without it, the connection is only closed
		conn.Close()
	}
	v.count("request " + v.kind.name)
}

// leaveUnfinished never hangs up, so the gateway has to.
func (v *visit) leaveUnfinished() {
	const query = "POST /graphql HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{"
	request := pick(v.random, "", "GET /generation HTTP/1.1\r\nHost: a\r\n\r\n") + pick(v.random, "", "GET /public/1 HTTP/1.1\r\nHo", query)
	if conn := v.send(request); conn != nil {
		defer conn.Close()
		if _, err := io.Copy(io.Discard, conn); isTimeout(err) {
			v.failf("%s kept a connection open for %v after %q", v.gateway.name, patience, request)
		}
		v.count("request " + v.kind.name)
	}
}

func (v *visit) send(text string) *net.TCPConn {
	conn, err := net.DialTimeout("tcp", v.gateway.address, patience)
	if err != nil {
		v.failf("%s: %v", v.gateway.name, err)
		return nil
	}
	// A failure of either shows as a connection that has ended.
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(conn, text)
	return conn.(*net.TCPConn)
}
