package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
)

// limits bound a scan. It costs two calls, and one for each repository.
type limits struct{ Repositories, Files int }

type github struct {
	url    string
	limits limits
	client *http.Client
}

// findings has the details in the order of the profile's repositories.
type findings struct {
	profile larder.Result[profile]
	details []larder.Result[details]
}

type profile struct {
	Login        string       `json:"login"`
	Name         string       `json:"name"`
	Bio          string       `json:"bio"`
	Followers    int          `json:"followers"`
	PublicRepos  int          `json:"public_repos"`
	Repositories []repository `json:"repositories"`
}

type repository struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Language    string `json:"language"`
	Branch      string `json:"default_branch"`
	Stars       int    `json:"stargazers_count"`
	Fork        bool   `json:"fork"`
}

// profile keeps the most starred of the 100 repositories that were pushed to last, forks aside.
func (g github) profile(ctx context.Context, login string) (p profile, err error) {
	if err := g.get(ctx, "/users/"+login, &p); err != nil {
		return p, err
	}
	var all []repository
	if err := g.get(ctx, "/users/"+login+"/repos?sort=pushed&per_page=100", &all); err != nil {
		return p, err
	}
	all = slices.DeleteFunc(all, func(r repository) bool { return r.Fork })
	slices.SortStableFunc(all, func(a, b repository) int { return cmp.Compare(b.Stars, a.Stars) })
	p.Repositories = all[:min(len(all), g.limits.Repositories)]
	return p, nil
}

type branch struct{ Owner, Repository, Name string }

func (p profile) branches(owner string) (branches []branch) {
	for _, r := range p.Repositories {
		branches = append(branches, branch{owner, r.Name, r.Branch})
	}
	return branches
}

type details struct {
	Files int
	// More is set if there are files that were not looked at.
	More, Readme, Tests, CI bool
}

func (g github) details(ctx context.Context, b branch) (d details, err error) {
	var reply struct {
		Truncated bool `json:"truncated"`
		Tree      []struct {
			Path string `json:"path"`
			Type string `json:"type"`
		} `json:"tree"`
	}
	err = g.get(ctx, "/repos/"+b.Owner+"/"+url.PathEscape(b.Repository)+"/git/trees/"+url.PathEscape(b.Name)+"?recursive=1", &reply)
	if errors.Is(err, statusError(http.StatusConflict)) {
		return d, nil // the repository is empty
	}
	d.More = reply.Truncated
	for _, entry := range reply.Tree {
		if entry.Type != "blob" {
			continue
		}
		if d.Files == g.limits.Files {
			d.More = true
			break
		}
		name := strings.ToLower(entry.Path)
		d.Files++
		d.Readme = d.Readme || strings.HasPrefix(name, "readme")
		d.Tests = d.Tests || testFile.MatchString(name)
		d.CI = d.CI || path.Dir(name) == ".github/workflows"
	}
	return d, err
}

var testFile = regexp.MustCompile(`(^|[/_.-])(test|spec)s?[/_.-]`)

func (g github) get(ctx context.Context, path string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.url+path, nil)
	if err != nil {
		return err
	}
	response, err := g.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := budget.Observe(ctx, response); err != nil { // a 403 may be a rate limit
		return err
	}
	if response.StatusCode != http.StatusOK {
		return statusError(response.StatusCode)
	}
	return json.UnmarshalRead(io.LimitReader(response.Body, 32<<20), into)
}

type statusError int

func (s statusError) Error() string { return fmt.Sprint("GitHub answered ", int(s)) }

// Is tells Larder what has gone. Without a token, a 403 is about this machine and not the profile, so it is an outage.
func (s statusError) Is(target error) bool {
	return s == http.StatusNotFound && target == larder.ErrNotFound
}
