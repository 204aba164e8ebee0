package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder/internal/gateway"
)

// adminFlags are those of the commands that call the admin API.
type adminFlags struct {
	Timeout time.Duration `default:"1m" help:"How long to wait for the answer."`
	JSON    bool          `help:"Print the answer as JSON."`

	gateway.Config `embed:"" group:"Where to send it, as serve takes these:"`
}

// within runs work under the timeout.
func (c *adminFlags) within(work func(context.Context) error) error {
	if c.Timeout <= 0 {
		return usagef("--timeout is %v; it must be positive", c.Timeout)
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.Timeout)
	defer cancel()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("there was no answer within the --timeout of %v, so it may or may not have taken effect; it is safe to run again", c.Timeout)
	}
	return err
}

func (c *adminFlags) print(answer any, text string) error { return show(c.JSON, answer, text) }

// adminURL takes the address that serve listens on, or the URL under which an application has mounted the API.
func (c *adminFlags) adminURL() (*url.URL, error) {
	address := strings.TrimSpace(c.Admin)
	if host, port, err := net.SplitHostPort(address); err == nil && !strings.Contains(address, "/") {
		address = "http://" + net.JoinHostPort(reachable(host), port)
	}
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, usagef("--admin must be an address such as 127.0.0.1:8081, or an http:// or https:// URL without a password or a query")
	}
	return u, nil
}

// reachable returns the host under which a listener is found from its own machine.
func reachable(host string) string {
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return "127.0.0.1"
	}
	return host
}

// post calls /v1/VERB, and reads a success into answer.
func (c *adminFlags) post(ctx context.Context, verb string, body, answer any) error {
	text, _ := json.Marshal(body) // it has only strings, and JSON that has been checked
	return c.call(ctx, http.MethodPost, verb, text, answer)
}

func (c *adminFlags) call(ctx context.Context, method, verb string, text []byte, answer any) error {
	base, err := c.adminURL()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, base.JoinPath("v1", verb).String(), bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	token := strings.TrimSpace(c.AdminToken)
	if !httpguts.ValidHeaderFieldValue(token) {
		return usagef("the admin token holds a line break or a control character")
	} else if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	// No proxy and no redirect, which could take the token elsewhere.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return fmt.Errorf("no admin API could be reached at %s (%w); start the gateway, or give its address as --admin", base.Host, failure.Err)
	} else if err != nil {
		return fmt.Errorf("the admin API at %s did not answer: %w", base.Host, err)
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(io.LimitReader(response.Body, 16<<20)); err != nil {
		return fmt.Errorf("the answer from %s broke off: %w", base.Host, err)
	}
	return readAnswer(response, text, answer, base.Host, token != "")
}

func readAnswer(response *http.Response, text []byte, answer any, host string, sentToken bool) error {
	var said struct {
		Error   string
		Failed  int
		Tags    *int
		Rebuilt *int
		Memory  *int `json:"memory_budget"`
		Why     string
	}
	// A site's own port may well answer any POST with a 200.
	understood := json.Unmarshal(text, &said) == nil && (said.Error != "" || said.Why != "" || cmp.Or(said.Tags, said.Rebuilt, said.Memory) != nil)
	switch status := response.StatusCode; {
	case !understood:
		return fmt.Errorf("%s answered %d, and not as Larder's admin API does; check --admin", host, status)
	case status == http.StatusOK && said.Error == "":
		return json.Unmarshal(text, answer)
	case status == http.StatusUnauthorized && sentToken:
		return fmt.Errorf("the admin API at %s refused the token; check LARDER_ADMIN_TOKEN", host)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("the admin API at %s needs a token; set LARDER_ADMIN_TOKEN", host)
	case said.Rebuilt != nil:
		return fmt.Errorf("%d rebuilt and %d failed: %s", *said.Rebuilt, said.Failed, said.Error)
	default:
		return fmt.Errorf("the admin API at %s answered %d: %s", host, status, said.Error)
	}
}
