package webhook

import (
	"fmt"
	"net/http"

	"github.com/larder-cache/larder/internal/tagtemplate"
)

// An Event is a delivery whose signature is right. Its Payload and Header must not be changed.
type Event struct {
	// Name is the fullest that the event has, such as "push" or "issues.opened", and ID
	// is the sender's for the delivery. GitHub and Shopify sign neither their headers nor the id.
	// An unsigned delivery of BigCommerce's has no ID.
	Name, ID string

	// Payload is a JSON object, even if it came in a form.
	Payload []byte

	Header http.Header

	// Repeated is set if a Func has been given the same payload before: in a call that
	// failed, or under another id, name or URL. It may be an old event or a new one that
	// looks alike, so delete a value rather than write it.
	Repeated bool

	// topic is Name without an action.
	topic string
}

// Fields returns the distinct values at a path, which is written as between a template's
// braces: "commits[].id". A number keeps the digits that it was sent with.
func (e *Event) Fields(path string) ([]string, error) {
	template, err := tagtemplate.Parse("{" + path + "}")
	if err != nil {
		return nil, fmt.Errorf("webhook: %w", err)
	}
	values, err := template.Expand(e.Payload, nil)
	if err != nil {
		return nil, fmt.Errorf("webhook: %s: %w", template, err)
	}
	return values, nil
}

// Field is Fields for a path that has one value. If the path ends in "?" and has none, that is "".
func (e *Event) Field(path string) (string, error) {
	values, err := e.Fields(path)
	switch {
	case len(values) == 1:
		return values[0], nil
	case err != nil || (len(values) == 0 && path[len(path)-1] == '?'):
		return "", err
	}
	return "", fmt.Errorf("webhook: {%s} has %d values, not one", path, len(values))
}

// name names the event by a topic and, if there is one, an action.
func (e *Event) name(topic, action string) {
	if e.topic, e.Name = topic, topic; action != "" {
		e.Name += "." + action
	}
}

// optional returns a field, or "" if the payload has no such single value.
func (e *Event) optional(path string) string {
	value, _ := e.Field(path)
	return value
}
