package protect

import (
	"errors"
	"fmt"
	"testing"
)

func TestLoggable(t *testing.T) {
	for want, err := range map[string]error{
		"panic: a value of type string": fmt.Errorf("load: %w", Call(func() error { panic("hunter2") })),
		"GET https://a.test/?*** broke": errors.New("GET https://a.test/?token=hunter2 broke"),
	} {
		if got := Loggable(err); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
