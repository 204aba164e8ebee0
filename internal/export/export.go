// Package export writes a gateway's pages to static files.
package export

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder/internal/crawl"
	"github.com/larder-cache/larder/internal/quota"
	"github.com/larder-cache/larder/internal/urllist"
)

const (
	written   crawl.Outcome = "written"
	unchanged crawl.Outcome = "unchanged"
)

// An Export is some pages and the folder that they go to.
type Export struct {
	client *crawl.Client
	layout *layout
	folder folder
}

// Open makes dir if need be. With byHost, each host has a folder in it. The caller must call Close.
func Open(client *crawl.Client, pages []urllist.Page, dir string, byHost bool) (*Export, error) {
	layout, err := newLayout(pages, byHost)
	if err != nil {
		return nil, err
	}
	folder, err := openFolder(dir)
	if err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	return &Export{client: client, layout: layout, folder: folder}, nil
}

// Close releases the folder.
func (e *Export) Close() error { return e.folder.Close() }

// Job returns the job of writing the files.
func (e *Export) Job() crawl.Job {
	return crawl.Job{Pages: e.layout.pages, Outcomes: []crawl.Outcome{written, unchanged}, Visit: e.visit}
}

func (e *Export) visit(ctx context.Context, page urllist.Page, result *crawl.Result) error {
	name, err := e.layout.claim(page)
	if err != nil {
		return err
	}
	if err = e.save(ctx, page, name, result); err != nil {
		// Without a response there is no type to say which of the two it is.
		for _, file := range []string{name, name + "/" + index} {
			if e.folder.previous(file) != nil {
				result.File, result.Kept = file, true
			}
		}
	}
	return err
}

func (e *Export) save(ctx context.Context, page urllist.Page, name string, result *crawl.Result) error {
	asked := time.Now()
	response, err := e.client.Get(ctx, page.Address, nil)
	if err != nil {
		return err
	}
	defer crawl.Discard(response)
	if err := result.Observe(response); err != nil {
		return err
	}
	if err := publishable(response); err != nil {
		return err
	}
	if result.File, err = e.layout.fileFor(name, response.Header.Get("Content-Type")); err != nil {
		return err
	}
	stale := result.Outcome == crawl.Stale
	if stale {
		// Age is rounded down, and a doubt goes to the file.
		made := asked.Add(-time.Duration(*result.Age+1) * time.Second)
		if previous := e.folder.previous(result.File); previous != nil && previous.ModTime().After(made) {
			result.Kept = true
			return nil
		}
	}
	switch changed, err := e.folder.replace(result.File, response.Body); {
	case err != nil:
		return err
	case stale:
		result.Kept = !changed
	case changed:
		result.Outcome = written
	default:
		result.Outcome = unchanged
	}
	return nil
}

// publishable returns the reason why a response must not become a file that anyone can read.
func publishable(response *http.Response) error {
	request, coding := response.Request, response.Header.Get("Content-Encoding")
	switch {
	case response.StatusCode != http.StatusOK:
		return errors.New(urllist.DescribeStatus(response))
	case coding != "" && coding != "identity":
		return fmt.Errorf("the body has Content-Encoding %q, which a file would lose", coding)
	case (request.Header["Cookie"] != nil || quota.Credential(request) != "" || namesUser(request, response)) && !isPublic(response.Header):
		return errors.New("a credential was sent and the response is not public, so it may be one user's")
	}
	return nil
}

// namesUser reports whether a header of the user's own may be a credential, since the
// gateway has kept the response for whoever sends it, or for nobody.
func namesUser(request *http.Request, response *http.Response) bool {
	for name := range request.Header {
		if !strings.HasPrefix(name, "Accept") && !strings.HasPrefix(name, "X-Forwarded-") && name != "User-Agent" && name != "Larder-Warm" {
			return response.Header.Get("X-Cache") == "BYPASS" || httpguts.HeaderValuesContainsToken(response.Header["Vary"], "Authorization")
		}
	}
	return false
}

func isPublic(h http.Header) bool {
	words := strings.FieldsFunc(strings.ToLower(strings.Join(h["Cache-Control"], ",")), func(c rune) bool {
		return strings.ContainsRune(",;= \t", c)
	})
	has := func(directive string) bool { return slices.Contains(words, directive) }
	return (has("public") || has("s-maxage")) && !has("private") && !has("no-store") && h["Set-Cookie"] == nil
}
