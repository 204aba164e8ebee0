package gateway

import (
	"context"
	"strings"

	"github.com/larder-cache/larder/internal/yamlfile"
	"github.com/larder-cache/larder/outbox"
)

// readOutbox checks the section too, since nothing in it depends on another setting.
func readOutbox(v *yamlfile.Value) *outboxSection {
	s := &outboxSection{at: v}
	v.Decode(yamlfile.Keys{
		"url": func(v *yamlfile.Value) {
			if !v.Decode(&s.URL) {
				return
			}
			if err := (outbox.Config{URL: s.URL}).Check(); err != nil {
				v.Errorf("%v", err)
			}
		},
		"poll": positive(&s.Poll),
	})
	switch {
	case v.Failed() || v.IsProbe():
	case v.Key("url") == nil:
		v.Errorf("outbox needs the url of the application's database")
	default:
		if err := s.Check(); err != nil { // the URL has passed
			v.Key("poll").Errorf("%s", strings.TrimPrefix(err.Error(), "outbox: "))
		}
	}
	return s
}

type outboxSection struct {
	outbox.Config
	at *yamlfile.Value
}

// startOutbox returns a refusal by the database as a problem at the section's line.
func (g *Gateway) startOutbox() (err error) {
	s := g.config.file.outbox
	if s == nil {
		return nil
	}
	if g.outbox, err = outbox.Start(context.Background(), g.cache, s.Config); err != nil {
		return yamlfile.Problems{s.at.Problem(err.Error())}
	}
	return nil
}

func (g *Gateway) stopOutbox() {
	if g.outbox != nil {
		g.outbox.Close()
	}
}
