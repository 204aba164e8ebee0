package webhook

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzUnescapeInPlace(f *testing.F) {
	for _, field := range []string{"", "a+b%2B%7b%25%32%35", "%", "a%2", "%zz", "%2z", "%+1", "%41%41x%41"} {
		f.Add(field)
	}
	f.Fuzz(func(t *testing.T, field string) {
		want, err := url.QueryUnescape(field)
		if got, ok := unescapeInPlace([]byte(field)); ok != (err == nil) || string(got) != want {
			t.Errorf("%q gives %q, %v; want %q, %v", field, got, ok, want, err)
		}
	})
}

func TestFormIsNotCopied(t *testing.T) {
	body := []byte("payload=%7B%22a%22:%22" + strings.Repeat("x+", 1000) + "%22%7D")
	event, err := senders[GitHub].event(nil, body)
	if err != nil || &event.Payload[0] != &body[len("payload=")] {
		t.Errorf("the payload is not in the memory that was reserved for the body (%v)", err)
	}
}
