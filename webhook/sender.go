package webhook

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"net/http"
	"time"

	"github.com/larder-cache/larder/internal/tagtemplate"
)

// A sender is what differs between the kinds.
type sender struct {
	timeout time.Duration
	// claim reads the signature from the header alone.
	claim func(header http.Header, tolerance time.Duration) (claim, error)
	// identify sets an event's name and id.
	identify func(*Event)
	// sendsForms is set if the payload may be a form's field.
	sendsForms bool
}

var senders = map[Kind]sender{
	GitHub: {timeout: 8 * time.Second, claim: githubClaim, sendsForms: true, identify: func(e *Event) {
		e.ID = e.Header.Get("X-GitHub-Delivery")
		e.name(e.Header.Get("X-GitHub-Event"), e.optional("action"))
	}},
	Shopify: {timeout: 4 * time.Second, claim: shopifyClaim, identify: func(e *Event) {
		e.ID = shopifyHeader(e.Header, "Webhook-Id")
		if e.name(e.Header.Get("X-Shopify-Topic"), ""); e.topic == "" {
			e.name(e.Header.Get("Shopify-Topic"), e.optional("action"))
		}
	}},
	BigCommerce: {timeout: 8 * time.Second, claim: standardClaim, identify: func(e *Event) {
		// The payload's hash is no id: it is of data that only names the thing that has changed.
		e.ID = e.Header.Get("Webhook-Id")
		e.name(e.optional("scope"), "")
	}},
	Standard: {timeout: 8 * time.Second, claim: standardClaim, identify: func(e *Event) {
		e.ID = e.Header.Get("Webhook-Id")
		e.name(e.optional("type"), "")
	}},
}

// shopifyHeader also reads the names of Shopify's Events, which have no "X-".
func shopifyHeader(header http.Header, name string) string {
	return cmp.Or(header.Get("X-Shopify-"+name), header.Get("Shopify-"+name))
}

// event reads a verified body.
func (s sender) event(header http.Header, body []byte) (*Event, error) {
	// The body says whether it is a form, since it is signed and its Content-Type is not.
	if field, isForm := bytes.CutPrefix(body, []byte("payload=")); isForm && s.sendsForms {
		field, _, _ = bytes.Cut(field, []byte("&"))
		var ok bool
		if body, ok = unescapeInPlace(field); !ok {
			return nil, errors.New("the form's payload has a bad %-escape")
		}
	}
	if !tagtemplate.IsObject(body) {
		return nil, errors.New("the payload is not a JSON object")
	}
	// A Func can outlive the request, and with it the request's header.
	e := &Event{Payload: body, Header: header.Clone()}
	s.identify(e)
	return e, nil
}

// unescapeInPlace is url.QueryUnescape without its copies, for which the budget has given no room.
func unescapeInPlace(field []byte) (plain []byte, ok bool) {
	n := 0
	for i := 0; i < len(field); i, n = i+1, n+1 {
		switch field[n] = field[i]; field[n] {
		case '+':
			field[n] = ' '
		case '%':
			if decoded, _ := hex.Decode(field[n:], field[i+1:min(i+3, len(field))]); decoded != 1 {
				return nil, false
			}
			i += 2
		}
	}
	return field[:n], true
}
