package gateway

import (
	"cmp"
	"strings"

	"github.com/larder-cache/larder/internal/pattern"
	"github.com/larder-cache/larder/internal/yamlfile"
	"github.com/larder-cache/larder/webhook"
)

// A webhookSection is an item of the file's webhooks.
type webhookSection struct {
	webhook.Config
	path string

	at        *yamlfile.Value
	secretsAt []*yamlfile.Value // one for each of Secrets
}

func (c *Config) readWebhooks(list *yamlfile.Value) {
	for _, item := range list.Items() {
		c.file.webhooks = append(c.file.webhooks, readWebhook(item))
	}
}

func readWebhook(v *yamlfile.Value) *webhookSection {
	s := &webhookSection{at: v}
	v.Decode(yamlfile.Keys{
		"path": &s.path, "kind": (*string)(&s.Kind), "secret": s.readSecret, "secret_header": &s.SecretHeader,
		"max_body_size": positive((*Size)(&s.MaxBodySize)), "timeout": positive(&s.Timeout), "tolerance": positive(&s.Tolerance),
		"secrets": func(list *yamlfile.Value) {
			for _, item := range list.Items() {
				s.readSecret(item)
			}
		},
		"events": func(events *yamlfile.Value) {
			s.Events = map[string]webhook.Rule{}
			for name, event := range events.Entries() {
				s.Events[name] = readEvent(event)
			}
		},
	})
	return s
}

// readSecret leaves an empty one out, so that "${OLD_SECRET:-}" can stay between rotations.
func (s *webhookSection) readSecret(v *yamlfile.Value) {
	// A secret that was read from a file often ends in a newline.
	if text, _ := v.Text(); strings.TrimSpace(text) != "" {
		s.Secrets, s.secretsAt = append(s.Secrets, strings.TrimSpace(text)), append(s.secretsAt, v)
	}
}

func readEvent(v *yamlfile.Value) (r webhook.Rule) {
	if !v.IsMapping() {
		v.Decode(&r.Tags)
		return r
	}
	v.Decode(yamlfile.Keys{"tags": &r.Tags, "urls": &r.URLs, "users": &r.Users, "soft": &r.Soft, "reload": &r.Reload, "fallback": &r.Fallback})
	return r
}

func (c *Config) checkWebhooks() (problems yamlfile.Problems) {
	taken := map[string]string{}
	if section := c.file.graphql; section != nil {
		taken[webhookKey(section.Path)] = "the graphql section"
	}
	for _, s := range c.file.webhooks {
		report := func(at *yamlfile.Value, text string) {
			if !at.Failed() { // or it is not what was written
				problems = append(problems, at.Problem(text))
			}
		}
		switch at, key := cmp.Or(s.at.Key("path"), s.at), webhookKey(s.path); {
		case !strings.HasPrefix(s.path, "/") || key == webhookKey("/") || strings.ContainsAny(s.path, "{}*?#%; \t") || pattern.Climbs(s.path):
			report(at, "a webhook needs a plain path of its own, such as /hooks/github")
		case taken[key] != "":
			report(at, "the path is already that of "+taken[key])
		default:
			taken[key] = "another webhook"
		}
		for _, found := range s.Check() {
			report(s.placeOf(found), found.Error())
		}
	}
	return problems
}

// placeOf returns the smallest part of the section that holds a problem.
func (s *webhookSection) placeOf(found webhook.Problem) *yamlfile.Value {
	switch {
	case found.Setting == "secrets" && len(s.secretsAt) > 0:
		return s.secretsAt[found.Item]
	case found.Setting == "secrets":
		return cmp.Or(s.at.Key("secret"), s.at.Key("secrets"), s.at)
	case found.Event == "":
		return cmp.Or(s.at.Key(found.Setting), s.at)
	}
	at := s.at.Key("events").Key(found.Event)
	if found.Setting == "" {
		return at
	}
	if at.IsMapping() {
		at = at.Key(found.Setting)
	}
	if at.Failed() { // an item was left out, so the index is not the file's
		return at
	}
	return at.Items()[found.Item]
}
