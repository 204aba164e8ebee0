package conformance

import (
	"fmt"
	"io"
	"mime/multipart"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// This file tests what passes through whole.

const (
	readTea   = `{ product(id: 1) { name } }`
	readMaker = `{ node(id: "acme") { ... on Maker { name } } }`
	maker     = `{"node":{"name":"Acme"}}`
)

func named(name string) string { return `{"product":{"name":"` + name + `"}}` }

func renameTo(name string) string {
	return `mutation { rename(id: 1, name: "` + name + `") { price } }`
}

func (r rig) renameAtOrigin(t *testing.T, name string) {
	t.Helper()
	r.direct.want(t, renameTo(name), "", `{"rename":{"price":3}}`)
}

// The origin holds back the rest of each stream until the client has read its first part, so one that Larder
// buffered would never end.
func TestStreamsArriveInPartsAndUnchanged(t *testing.T) {
	streams := []struct{ name, accept, document string }{
		{"subscription", "text/event-stream", `subscription { watch(id: 1) { name } }`},
		{"defer", "multipart/mixed;deferSpec=20220824, application/json", `{ product(id: 1) { name ... @defer { nameAfter(name: "Tea") } } }`},
	}
	each(t, everySetup, func(t *testing.T, s setup) {
		r := s.start(t, "")
		for _, stream := range streams {
			follow := func(e endpoint) string {
				r.renameAtOrigin(t, "Tea")
				response := e.post(t, mediaJSON, stream.accept, request(stream.document))
				var first strings.Builder
				for !strings.Contains(first.String(), `"Tea"`) {
					if _, err := io.CopyN(&first, response.Body, 1); err != nil {
						t.Fatalf("%s: %v after %q", stream.name, err, &first)
					}
				}
				r.renameAtOrigin(t, "Chai")
				return response.Header.Get("Content-Type") + "\n" + first.String() + readAll(t, response.Body)
			}
			want := follow(r.direct)
			for range 2 {
				if got := follow(r.cached); got != want || !strings.Contains(got, `"Chai"`) {
					t.Errorf("%s: got %q, want %q", stream.name, got, want)
				}
			}
		}
	})
}

func TestSubscriptionOverWebSocket(t *testing.T) {
	each(t, []setup{gqlgenGateway, gqlgenMiddleware}, func(t *testing.T, s setup) {
		r, ctx := s.start(t, ""), patience(t)
		conn, _, err := websocket.Dial(ctx, r.cached.url, &websocket.DialOptions{HTTPClient: r.cached.client, Subprotocols: []string{"graphql-transport-ws"}})
		must(t, err)
		defer func() { _ = conn.CloseNow() }()
		expect := func(want string) {
			t.Helper()
			if _, got, err := conn.Read(ctx); err != nil || strings.TrimSpace(string(got)) != want {
				t.Fatalf("got %s, %v; want %s", got, err, want)
			}
		}
		must(t, conn.Write(ctx, websocket.MessageText, []byte(`{"type":"connection_init"}`)))
		expect(`{"type":"connection_ack"}`)
		must(t, conn.Write(ctx, websocket.MessageText, []byte(`{"type":"subscribe","id":"a","payload":`+request(`subscription { watch(id: 1) { name } }`)+`}`)))
		expect(`{"payload":{"data":{"watch":{"name":"Tea"}}},"id":"a","type":"next"}`)
		r.cached.want(t, renameTo("Chai"), "BYPASS", `{"rename":{"price":3}}`)
		expect(`{"payload":{"data":{"watch":{"name":"Chai"}}},"id":"a","type":"next"}`)
		expect(`{"id":"a","type":"complete"}`)
	})
}

func TestUploadArrivesWholeAndInvalidates(t *testing.T) {
	var file strings.Builder
	for i := range 50_000 {
		fmt.Fprint(&file, i, " ")
	}
	var body strings.Builder
	form := multipart.NewWriter(&body)
	must(t, form.WriteField("operations", `{"query":"mutation($f: Upload!) { renameFromFile(id: 1, file: $f) { name } }","variables":{"f":null}}`))
	must(t, form.WriteField("map", `{"0":["variables.f"]}`))
	part, err := form.CreateFormFile("0", "name.txt")
	must(t, err)
	io.WriteString(part, file.String())
	must(t, form.Close())

	each(t, everySetup, func(t *testing.T, s setup) {
		e := s.start(t, "").cached
		e.wantStored(t, readTea, named("Tea"))
		e.wantStored(t, `{ __type(name: "Maker") { name } }`, `{"__type":{"name":"Maker"}}`)
		wantResponse(t, e.post(t, form.FormDataContentType(), mediaJSON, body.String()), "BYPASS", `{"data":{"renameFromFile":{"name":"`+file.String()+`"}}}`)
		e.wantStored(t, readTea, named(file.String()))
		e.want(t, `{ __type(name: "Maker") { name } }`, "HIT", `{"__type":{"name":"Maker"}}`)
	})
}

// gqlgen has no batches.
func TestBatchArrivesWholeAndInvalidates(t *testing.T) {
	each(t, []setup{yogaGateway}, func(t *testing.T, s setup) {
		e := s.start(t, "").cached
		e.wantStored(t, readTea, named("Tea"))

		queries := "[" + request(readTea) + "," + request(readMaker) + "]"
		wantResponse(t, e.post(t, mediaJSON, mediaJSON, queries), "BYPASS", `[{"data":`+named("Tea")+`},{"data":`+maker+`}]`)
		e.want(t, readTea, "HIT", named("Tea"))

		mixed := "[" + request(readMaker) + "," + request(renameTo("Chai")) + "]"
		wantResponse(t, e.post(t, mediaJSON, mediaJSON, mixed), "BYPASS", `[{"data":`+maker+`},{"data":{"rename":{"price":3}}}]`)
		e.wantStored(t, readTea, named("Chai"))
	})
}

func TestMutationAnsweredAsEventsInvalidates(t *testing.T) {
	each(t, everySetup, func(t *testing.T, s setup) {
		e := s.start(t, "").cached
		e.wantStored(t, readTea, named("Tea"))
		events := readAll(t, e.post(t, mediaJSON, "text/event-stream", request(renameTo("Chai"))).Body)
		if want := `data: {"data":{"rename":{"price":3}}}`; !strings.Contains(events, want) {
			t.Errorf("got %q, want %s in it", events, want)
		}
		e.wantStored(t, readTea, named("Chai"))
	})
}

// gqlgen's refusals have "data":null.
func TestRefusedRequestInvalidatesNothing(t *testing.T) {
	each(t, []setup{gqlgenGateway, gqlgenMiddleware}, func(t *testing.T, s setup) {
		e := s.start(t, "").cached
		e.wantStored(t, readTea, named("Tea"))
		response, err := e.client.Post(e.url, mediaJSON, strings.NewReader(`{}`))
		must(t, err)
		defer response.Body.Close()
		if body := readAll(t, response.Body); response.StatusCode/100 != 4 || !strings.Contains(body, `"data":null`) {
			t.Errorf("got %d %s, want a refusal", response.StatusCode, body)
		}
		e.want(t, readTea, "HIT", named("Tea"))
	})
}
