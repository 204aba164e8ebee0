package webhook_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/larder-cache/larder/webhook"
)

const examplesFile = "testdata/node_modules/@octokit/webhooks-examples/api.github.com/index.json"

// An example is what encoding/json makes of a payload.
type example struct {
	Action     string
	Repository struct {
		FullName string `json:"full_name"`
	}
	Sender  struct{ ID json.Number }
	Issue   struct{ Labels []struct{ Name string } }
	Commits []struct{ Added, Modified []string }
}

func (e example) tags(event string) (tags []string) {
	add := func(prefix string, values ...string) {
		for _, value := range values {
			if value != "" {
				tags = append(tags, prefix+value)
			}
		}
	}
	add("repo:", e.Repository.FullName)
	add("sender:", string(e.Sender.ID))
	for _, commit := range e.Commits {
		add("file:"+e.Repository.FullName+":", append(commit.Added, commit.Modified...)...)
	}
	if event == "issues" && e.Action == "opened" {
		for _, label := range e.Issue.Labels {
			add("label:", label.Name)
		}
	}
	return tags
}

func TestEveryExampleOfGitHubs(t *testing.T) {
	content, err := os.ReadFile(examplesFile)
	if err != nil {
		t.Fatalf("%v; run: npm ci --prefix webhook/testdata", err)
	}
	var kinds []struct {
		Name     string
		Examples []json.RawMessage
	}
	must(t, json.Unmarshal(content, &kinds))
	var seen *webhook.Event
	g := startGitHub(t, events{
		"*": {Tags: []string{"repo:{repository.full_name?}", "sender:{sender.id?}"}, Func: func(_ context.Context, e *webhook.Event) (webhook.Change, error) {
			seen = e
			return webhook.Change{}, nil
		}},
		"push":          {Tags: []string{"file:{repository.full_name}:{commits[].added[]}", "file:{repository.full_name}:{commits[].modified[]}"}},
		"issues.opened": {Tags: []string{"label:{issue.labels[].name}"}},
	})
	sent, prefixes := 0, map[string]bool{}
	for _, kind := range kinds {
		for i, payload := range kind.Examples {
			var e example
			must(t, json.Unmarshal(payload, &e))
			id, body, tags := fmt.Sprint(kind.Name, i), string(payload), e.tags(kind.Name)
			if sent++; sent%10 == 0 {
				body = url.Values{"payload": {body}}.Encode()
			}
			effect := g.effect(200, github(kind.Name, id, body), append(tags, "unrelated")...)
			if kind.Name == "ping" {
				equal(t, "the effect of "+id, effect, "")
				continue
			}
			equal(t, "the effect of "+id, effect, strings.Join(tags, " "))
			equal(t, "the event", [3]string{seen.ID, seen.Name, string(seen.Payload)}, [3]string{id, strings.TrimSuffix(kind.Name+"."+e.Action, "."), string(payload)})
			for _, tag := range tags {
				prefix, _, _ := strings.Cut(tag, ":")
				prefixes[prefix] = true
			}
		}
	}
	equal(t, "the number of templates that gave tags", len(prefixes), 4)
	equal(t, "that an error was logged", strings.Contains(g.log.String(), "ERROR"), false)
	t.Logf("MEASURED %d examples of %d events", sent, len(kinds))
}
