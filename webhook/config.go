// Package webhook turns the signed deliveries of GitHub, Shopify, BigCommerce and any
// sender of Standard Webhooks into invalidations. See docs/webhooks.md.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Kind names a sender.
type Kind string

// The senders, each with an example of its events' names.
const (
	GitHub      Kind = "github"      // "issues", or with the action, "issues.opened"
	Shopify     Kind = "shopify"     // "products/update"; for Shopify's Events, "Product" or "Product.update"
	BigCommerce Kind = "bigcommerce" // "store/product/updated"
	Standard    Kind = "standard"    // the payload's type, such as "invoice.paid"
)

// defaultMaxBodySize admits the largest payload that GitHub sends.
const defaultMaxBodySize = 25 << 20

// Config configures a handler. It needs Kind, Secrets and Events.
type Config struct {
	Kind Kind

	// Secrets are as the sender shows them. A delivery may use any, so list the old
	// and the new one during a rotation. None may be empty.
	Secrets []string

	// Events has a rule for each event's name. A name that ends in "*" stands for all
	// that start with the rest. Every rule that matches applies.
	Events map[string]Rule

	// SecretHeader names a header that a BigCommerce hook was registered with. A delivery
	// that has one of the Secrets as that header's value needs no signature.
	SecretHeader string

	// URLTags returns the tags that cover a URL. Set it to the method of that name of an
	// httpcache.Middleware whose rules remove query parameters.
	URLTags func(rawURL string) ([]string, error)

	// MaxBodySize is in bytes. The default is 25 MiB, which admits all that GitHub sends.
	MaxBodySize int64

	// Timeout is how soon a delivery is answered, with a 503 if need be. The default is
	// 4 seconds for Shopify, which waits 5, and 8 seconds for the others.
	Timeout time.Duration

	// Tolerance is how far a signed timestamp may be from now. The default is 5 minutes.
	Tolerance time.Duration
}

// A Rule says what an event invalidates. The zero Rule accepts the event and does nothing.
type Rule struct {
	// Tags, URLs and Users are templates over the payload, such as "repo:{repository.full_name}".
	// An array gives a text for each element: "file:{commits[].modified[]}". A field
	// that ends in "?" may be missing, null or empty, and then gives nothing.
	Tags, URLs, Users []string

	// Soft expires the values, as Cache.Expire does, instead of removing them.
	Soft bool

	// Reload loads again, in the background, the shared values and pages that this process held.
	Reload bool

	// Fallback are the tags to invalidate when the payload cannot fill a template.
	// If it is nil, that is larder.Everything. If it is empty, the failure is only logged.
	Fallback []string

	// Func does what templates cannot. Its error is answered with a 500, and ctx ends with
	// Config.Timeout. The rule's templates and the Change are applied after it returns.
	//
	// Once it has succeeded, it is not called for a redelivery; its Change is applied again.
	// Events can still arrive out of order, so a value that Query.Set writes with ctx is
	// stale until the query's loader has replaced it.
	Func func(ctx context.Context, event *Event) (Change, error)
}

// A Change is what a Rule's Func wants invalidated. Its fields are as in a Rule, but plain values instead of templates.
type Change struct {
	Tags, URLs, Users []string
	Soft, Reload      bool
}

// A Problem is a mistake in a Config.
type Problem struct {
	// Event is the key of the rule that has it, or empty.
	Event string
	// Setting is the field, as the gateway's file spells it. It is empty for an event's name.
	Setting string
	// Item is the index in that field, if it is a list.
	Item int
	Text string
}

// Error says where the mistake is, and what.
func (p Problem) Error() string {
	if p.Event != "" {
		return fmt.Sprintf("event %q: %s", p.Event, p.Text)
	}
	return p.Text
}

// Check returns all that New would refuse. No problem quotes a secret.
func (c Config) Check() []Problem {
	_, problems := c.compile()
	return problems
}

// compiled is what a Config becomes once it is parsed.
type compiled struct {
	sender sender
	keys   [][]byte
	rules  []*rule // by name, so that functions run in a fixed order
}

func (c Config) compile() (out compiled, problems []Problem) {
	refuse := func(wrong bool, setting, text string) {
		if wrong {
			problems = append(problems, Problem{Setting: setting, Text: text})
		}
	}
	var known bool
	out.sender, known = senders[c.Kind]
	refuse(!known, "kind", "kind must be github, shopify, bigcommerce or standard")
	refuse(len(c.Secrets) == 0, "secrets", "a secret is needed, or anyone could invalidate")
	for i, secret := range c.Secrets {
		key, err := c.key(secret)
		if out.keys = append(out.keys, key); err != nil {
			problems = append(problems, Problem{Setting: "secrets", Item: i, Text: fmt.Sprintf("secret number %d %v", i+1, err)})
		}
	}
	if c.SecretHeader != "" {
		refuse(c.Kind != BigCommerce, "secret_header", "a secret header is for the kind bigcommerce alone")
		refuse(!httpguts.ValidHeaderFieldName(c.SecretHeader), "secret_header", "the secret header must be a header's name, without its value")
	}
	refuse(c.MaxBodySize < 0, "max_body_size", "the largest body's size must not be negative")
	refuse(c.Timeout < 0, "timeout", "the timeout must not be negative")
	refuse(c.Tolerance < 0, "tolerance", "the tolerance must not be negative")
	refuse(len(c.Events) == 0, "events", "there are no events, so nothing would be invalidated")
	for _, name := range slices.Sorted(maps.Keys(c.Events)) {
		refuse(name == "", "events", "an event's name is empty")
		r, found := compileRule(name, c.Events[name])
		out.rules, problems = append(out.rules, r), append(problems, found...)
	}
	return out, problems
}

// key returns what the sender keys its HMAC with. An error completes "the secret ...".
func (c Config) key(secret string) ([]byte, error) {
	switch {
	case strings.TrimSpace(secret) == "":
		return nil, errors.New("is empty")
	case c.Kind == Standard:
		return standardKey(secret)
	}
	return []byte(secret), nil
}
