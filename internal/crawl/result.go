package crawl

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/urllist"
)

// An Outcome is what came of a page. It is a key in the JSON report.
type Outcome string

// The outcomes that every kind of run has.
const (
	Stale  Outcome = "stale"
	Failed Outcome = "failed"
)

// A Result is what came of one request.
type Result struct {
	URL      string  `json:"url"`
	Source   string  `json:"source"`
	Language string  `json:"language,omitempty"`
	Outcome  Outcome `json:"outcome"`
	Status   int     `json:"status,omitempty"`
	// Detail is the cause of any outcome but plain success. Only results that have one are listed.
	Detail string `json:"detail,omitempty"`
	// Age is in seconds, and is set for a stale response.
	Age  *int64 `json:"age,omitempty"`
	File string `json:"file,omitempty"`
	// Kept is set if File was there before, and has been left as it was.
	Kept bool `json:"kept,omitempty"`

	// state and reason are the response's X-Cache, and its detail in Cache-Status.
	state, reason string
}

// Observe notes what the gateway says of a response, and sets the outcome of a stale one.
// It returns an error if the response is not a whole page from a gateway.
func (r *Result) Observe(response *http.Response) error {
	r.Status = response.StatusCode
	switch r.state, r.reason = cacheStatus(response.Header); {
	case r.Status >= 500 && r.reason != "" && r.reason != "status" && r.reason != "no-store":
		return fmt.Errorf("%s (%s)", urllist.DescribeStatus(response), r.reason)
	case r.Status >= 400:
		return errors.New(urllist.DescribeStatus(response))
	case r.state == "":
		return errors.New("the answer lacks Larder's X-Cache and Cache-Status: is --gateway the gateway's address?")
	case r.reason == "stream":
		return errors.New("it is a stream, which may never end")
	case strings.Contains(strings.Join(response.Header["Cache-Status"], ","), "; degraded"):
		return errors.New("a fragment of the page failed, and was left out or replaced by its alt")
	case r.state == "STALE":
		age, _ := strconv.ParseInt(response.Header.Get("Age"), 10, 32)
		r.Outcome, r.Detail, r.Age = Stale, cmp.Or(r.reason, "unknown"), &age
	}
	return nil
}

// cacheStatus returns X-Cache and the detail of Larder's last member of Cache-Status, or nothing
// if either header is missing. A strict parser would lose that member to a malformed one of the origin's.
func cacheStatus(h http.Header) (state, detail string) {
	state = h.Get("X-Cache")
	if !slices.Contains([]string{"HIT", "MISS", "STALE", "BYPASS"}, state) {
		return "", ""
	}
	for _, member := range slices.Backward(strings.Split(strings.Join(h["Cache-Status"], ","), ",")) {
		if name, parameters, _ := strings.Cut(member, ";"); strings.TrimSpace(name) == "larder" {
			_, detail, _ = strings.Cut(parameters, "detail=")
			detail, _, _ = strings.Cut(detail, ";")
			return state, detail
		}
	}
	return "", ""
}
