// Package selection turns what an operator has asked to invalidate into tags.
package selection

import (
	"errors"
	"fmt"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
)

// A Selection is the body of an invalidation in the admin API.
type Selection struct {
	Tags    []string `json:"tags,omitempty"`
	URLs    []string `json:"urls,omitempty"`
	Users   []string `json:"users,omitempty"`
	Queries []string `json:"queries,omitempty"`
	All     bool     `json:"all,omitempty"`
}

// Counts say how much a Selection has asked for.
type Counts struct {
	All     bool `json:"all"`
	Tags    int  `json:"tags"`
	URLs    int  `json:"urls"`
	Users   int  `json:"users,omitempty"`
	Queries int  `json:"queries,omitempty"`
}

// Counts returns the lengths of its lists.
func (s *Selection) Counts() Counts {
	return Counts{s.All, len(s.Tags), len(s.URLs), len(s.Users), len(s.Queries)}
}

// AllTags returns the tags to mark, of which there is at least one. No error quotes a URL or a user.
func (s *Selection) AllTags(urlTags func(rawURL string) ([]string, error)) (tags []string, err error) {
	for _, list := range []struct {
		field string
		items []string
		tag   func(string) string
	}{
		{"tags", s.Tags, func(tag string) string { return tag }},
		{"users", s.Users, larder.UserTag},
		{"queries", s.Queries, engine.QueryTag},
	} {
		for i, item := range list.items {
			if item == "" {
				return nil, fmt.Errorf("%s[%d] is empty", list.field, i)
			}
			tags = append(tags, list.tag(item))
		}
	}
	for i, rawURL := range s.URLs {
		covering, err := urlTags(rawURL)
		if err != nil {
			return nil, fmt.Errorf("urls[%d]: %w", i, err)
		}
		tags = append(tags, covering...)
	}
	if s.All {
		tags = append(tags, larder.Everything)
	}
	if len(tags) == 0 {
		return nil, errors.New(`nothing is selected: give "tags", "urls", "users", "queries" or "all": true`)
	}
	return tags, nil
}
