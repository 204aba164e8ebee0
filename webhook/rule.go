package webhook

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/glob"
	"github.com/larder-cache/larder/internal/tagtemplate"
	"github.com/larder-cache/larder/internal/urltag"
)

// A rule is a Rule with its templates parsed.
type rule struct {
	Rule
	name              string
	tags, urls, users []*tagtemplate.Template
}

func compileRule(name string, written Rule) (_ *rule, problems []Problem) {
	refuse := func(setting string, item int, format string, args ...any) {
		problems = append(problems, Problem{Event: name, Setting: setting, Item: item, Text: fmt.Sprintf(format, args...)})
	}
	parse := func(setting string, texts []string) (templates []*tagtemplate.Template) {
		for i, text := range texts {
			template, err := tagtemplate.Parse(text)
			if err == nil && setting == "urls" && text[0] != '{' {
				_, err = urltag.Target(template.Fill("x"))
			}
			if templates = append(templates, template); err != nil {
				refuse(setting, i, "the template %.80q: %v", text, err)
			}
		}
		return templates
	}
	r := &rule{Rule: written, name: name, tags: parse("tags", written.Tags), urls: parse("urls", written.URLs), users: parse("users", written.Users)}
	if strings.ContainsAny(strings.TrimSuffix(name, "*"), "*, ") {
		refuse("", 0, "a name is that of one event, and may have a * only at its end")
	}
	for i, tag := range written.Fallback {
		if tag == "" || strings.ContainsAny(tag, "{}") {
			refuse("fallback", i, "a fallback is a plain tag, not a template and not empty")
		}
	}
	if r.Fallback = slices.Clone(r.Fallback); r.Fallback == nil {
		r.Fallback = []string{larder.Everything}
	}
	return r, problems
}

func (r *rule) matches(e *Event) bool {
	if e.topic == "ping" { // it changes nothing, and lacks the fields that a rule for "*" would want
		return r.name == "ping"
	}
	names := glob.Names{r.name}
	return names.Has(e.Name) || names.Has(e.topic)
}

// ownPrefix starts Larder's own tags, such as the one for everything.
const ownPrefix = "larder:"

var errOwnTag = errors.New("the payload spells one of Larder's own tags, which is left out")

// expand returns the change that the templates give, and calls failed for each that the payload does not fill.
func (r *rule) expand(payload []byte, failed func(*tagtemplate.Template, error)) Change {
	change := Change{Soft: r.Soft, Reload: r.Reload}
	each := func(templates []*tagtemplate.Template, escape tagtemplate.Escape, check func(template, text string) error) (all []string) {
		for _, template := range templates {
			texts, err := template.Expand(payload, escape)
			for _, text := range texts {
				if wrong := check(template.String(), text); wrong == nil {
					all = append(all, text)
				} else if err == nil {
					err = wrong
				}
			}
			if err != nil {
				failed(template, err)
			}
		}
		return all
	}
	// A shop's customer or a repository's visitor may have chosen the text.
	change.Tags = each(r.tags, nil, func(template, tag string) error {
		if strings.HasPrefix(tag, ownPrefix) && !strings.HasPrefix(template, ownPrefix) {
			return errOwnTag
		}
		return nil
	})
	change.URLs = each(r.urls, escapeInURL, func(_, rawURL string) error {
		_, err := urltag.Target(rawURL)
		return err
	})
	change.Users = each(r.users, nil, func(string, string) error { return nil })
	return change
}

// escapeInURL keeps a value from ending the part of the URL that it is in. One that
// starts the template is a URL itself. Slashes stay, as in "owner/repository".
func escapeInURL(before, value string) string {
	switch {
	case before == "":
		return value
	case strings.Contains(before, "?"):
		return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	}
	return strings.ReplaceAll(url.PathEscape(value), "%2F", "/")
}
