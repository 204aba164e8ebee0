package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/internal/selection"
)

// markCommand is invalidate and expire.
type markCommand struct {
	Tags  []string `arg:"" optional:"" sep:"none" name:"tag" help:"The same as --tag."`
	Tag   []string `sep:"none" placeholder:"TAG" help:"What has this tag. Repeatable."`
	URL   []string `sep:"none" placeholder:"URL" help:"Every variant of this URL or path. Repeatable."`
	User  []string `sep:"none" placeholder:"USER" help:"What is this user's: an application's id or, at a gateway, a token or a cookie as NAME=VALUE. Repeatable."`
	Query []string `sep:"none" placeholder:"NAME" help:"Every value of this query, or answer to this GraphQL operation. Repeatable."`
	All   bool     `help:"Everything."`

	adminFlags `embed:""`
}

func (c *markCommand) Run(parsed *kong.Context) error {
	verb := parsed.Selected().Name
	s := &selection.Selection{Tags: append(c.Tags, c.Tag...), URLs: c.URL, Users: c.User, Queries: c.Query, All: c.All}
	counts := s.Counts()
	if counts == (selection.Counts{}) {
		return usagef("nothing is selected: give a tag, or --url, --user, --query or --all")
	}
	direct, err := c.goesToStore(parsed)
	if err != nil {
		return err
	}
	// The parser has replaced such bytes, so another name would be invalidated.
	if !utf8.ValidString(strings.Join(parsed.Args, " ")) {
		return usagef("an argument is not valid UTF-8, so nothing was invalidated")
	}
	err = c.within(func(ctx context.Context) error {
		if direct {
			return c.MarkInStore(ctx, s, verb == "expire")
		}
		return c.post(ctx, verb, s, &counts)
	})
	if err != nil {
		return err
	}
	return c.print(counts, verb+"d "+describe(counts))
}

var errNameWithoutStore = usagef("--name goes with --store; an admin API serves one cache")

// goesToStore lets a flag beat a variable, and that the file. Between equals the admin API wins, unless it is off.
func (c *markCommand) goesToStore(parsed *kong.Context) (bool, error) {
	hasStore := strings.TrimSpace(c.Store) != ""
	switch byAdmin, byStore := isGiven(parsed, "admin") && c.Admin != "off", isGiven(parsed, "store"); {
	case byAdmin && byStore:
		return false, usagef("give either --admin, for a running gateway or application, or --store")
	case !hasStore && (byStore || c.Admin == "off"):
		return false, usagef("give the address of an admin API as --admin, or a store's URL as --store")
	case byStore || c.Admin == "off":
		return true, nil
	case !byAdmin && os.Getenv("LARDER_ADMIN") == "" && hasStore && os.Getenv("LARDER_STORE") != "":
		return true, nil
	case isGiven(parsed, "name"):
		return false, errNameWithoutStore
	}
	return false, nil
}

func describe(counts selection.Counts) string {
	if counts.All {
		return "everything"
	}
	var parts []string
	add := func(n int, one, many string) {
		if n == 1 {
			parts = append(parts, "1 "+one)
		} else if n > 1 {
			parts = append(parts, fmt.Sprint(n, " ", many))
		}
	}
	add(counts.Tags, "tag", "tags")
	add(counts.URLs, "URL", "URLs")
	add(counts.Users, "user", "users")
	add(counts.Queries, "query", "queries")
	return strings.Join(parts, ", ")
}

type rebuildCommand struct {
	Query string   `placeholder:"NAME" help:"A query, or a GraphQL operation. Without --key, all that memory holds of it."`
	Key   []string `sep:"none" placeholder:"JSON" help:"A key of the query, such as 42 or '\"42\"'. Repeatable."`
	URL   []string `sep:"none" placeholder:"URL" help:"A page. Repeatable."`

	adminFlags `embed:""`
}

func (c *rebuildCommand) Run(parsed *kong.Context) error {
	if isGiven(parsed, "store") || c.Admin == "off" {
		return usagef("only a running gateway or application can rebuild; give the address of its admin API as --admin")
	}
	if isGiven(parsed, "name") {
		return errNameWithoutStore
	}
	var keys []json.RawMessage
	for i, key := range c.Key {
		if keys = append(keys, json.RawMessage(key)); !json.Valid(keys[i]) {
			return usagef(`--key number %d is not JSON; a string needs its quotes, as in --key '"tea"'`, i+1)
		}
	}
	var answer struct {
		Rebuilt int `json:"rebuilt"`
	}
	body := map[string]any{"query": c.Query, "keys": keys, "urls": c.URL}
	if err := c.within(func(ctx context.Context) error { return c.post(ctx, "rebuild", body, &answer) }); err != nil {
		return err
	}
	return c.print(answer, fmt.Sprint("rebuilt ", answer.Rebuilt))
}
