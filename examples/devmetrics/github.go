package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/budget"
	"github.com/larder-cache/larder/httpcache"
)

type github struct {
	url    string
	client *http.Client
}

// An account is known by its ID, because a login can be renamed and then taken by someone else.
type account struct {
	ID int64 `json:"id"`
}

func (g github) account(ctx context.Context, token larder.Secret) (user account, err error) {
	if err = g.call(ctx, token, "/user", nil, &user); err == nil && user.ID == 0 {
		err = errors.New("GitHub named no account for the token")
	}
	return user, err
}

// viewer runs a GraphQL query about the token's own user.
func (g github) viewer(ctx context.Context, token larder.Secret, query string, variables map[string]any) (viewer, error) {
	var reply struct {
		Data   struct{ Viewer viewer }
		Errors []struct{ Message string }
	}
	body, err := json.Marshal(map[string]any{"query": query, "variables": variables})
	if err == nil {
		// The budget would take any other POST for a write.
		err = g.call(httpcache.WithReadOnly(ctx), token, "/graphql", body, &reply)
	}
	if err == nil && len(reply.Errors) > 0 {
		err = fmt.Errorf("GitHub refused the query: %q", reply.Errors[0].Message)
	}
	return reply.Data.Viewer, err
}

type rank struct {
	Login  string `json:"login"`
	Pushes int    `json:"pushes"`
}

// leaderboard counts the week's pushes among each member's last 100 public events.
// It sends no token, so it can hold nothing private.
func (g github) leaderboard(ctx context.Context, members []string) (ranks []rank, err error) {
	for _, login := range members {
		var events []struct {
			Type      string
			CreatedAt time.Time `json:"created_at"`
		}
		err := g.call(ctx, "", "/users/"+url.PathEscape(login)+"/events/public?per_page=100", nil, &events)
		switch status, failed := errors.AsType[statusError](err); {
		case status == http.StatusNotFound:
			continue // one closed account must not take the leaderboard with it
		case failed: // not wrapped: a 403 here is no fault of the reader's token
			return nil, fmt.Errorf("GitHub answered %d for the events of %q", int(status), login)
		case err != nil:
			return nil, err
		}
		member := rank{Login: login}
		for _, event := range events {
			if event.Type == "PushEvent" && time.Since(event.CreatedAt) < 7*24*time.Hour {
				member.Pushes++
			}
		}
		ranks = append(ranks, member)
	}
	slices.SortStableFunc(ranks, func(a, b rank) int { return cmp.Compare(b.Pushes, a.Pushes) })
	return ranks, nil
}

// call makes a GET or, with a body, a POST.
func (g github) call(ctx context.Context, token larder.Secret, path string, body []byte, into any) error {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, g.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+string(token))
	}
	response, err := g.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// GitHub's refusals for a rate limit come as 429, as 403 and as 200.
	if err := budget.Observe(ctx, response); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return statusError(response.StatusCode)
	}
	return json.UnmarshalRead(io.LimitReader(response.Body, 8<<20), into, json.MatchCaseInsensitiveNames(true))
}

// A statusError tells Larder, by its StatusCode, when a token is denied and its values must go.
type statusError int

func (s statusError) Error() string   { return fmt.Sprint("GitHub answered ", int(s)) }
func (s statusError) StatusCode() int { return int(s) }
