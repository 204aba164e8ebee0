// Package admin is the HTTP API through which operators inspect and invalidate a cache.
//
//	GET  /healthz        200 while the process serves; needs no token
//	GET  /v1/stats       larder.Stats as JSON
//	POST /v1/invalidate  {"tags": [], "urls": [], "all": false}
//	POST /v1/expire      the same, as a soft invalidation
package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/urltag"
)

// Config configures the API.
type Config struct {
	// Token is the bearer token that requests must have. Without one, only
	// requests from this machine to a loopback name are answered.
	Token string

	// URLTags returns the tags that cover a URL. Set it to the method of that name of an
	// httpcache.Middleware whose rules remove query parameters.
	URLTags func(rawURL string) ([]string, error)
}

func urlTag(rawURL string) ([]string, error) {
	tag, err := urltag.Parse(rawURL)
	return []string{tag}, err
}

// Handler returns the API for a cache. It refuses what a browser sends for another site.
func Handler(cache *larder.Cache, config Config) http.Handler {
	if config.URLTags == nil {
		config.URLTags = urlTag
	}
	api := http.NewServeMux()
	api.HandleFunc("GET /v1/stats", func(w http.ResponseWriter, _ *http.Request) {
		respond(w, http.StatusOK, cache.Stats())
	})
	api.Handle("POST /v1/invalidate", marker{cache.Invalidate, config.URLTags})
	api.Handle("POST /v1/expire", marker{cache.Expire, config.URLTags})

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		respond(w, http.StatusOK, map[string]string{"status": "ok"})
	})
	mux.Handle("/v1/", guard(config.Token, api))
	return mux
}

func respond(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
}

func refuse(w http.ResponseWriter, status int, reason string) {
	respond(w, status, map[string]string{"error": reason})
}

const maxBody = 4 << 20

// A selection is the body of an invalidation.
type selection struct {
	Tags []string
	URLs []string
	All  bool
}

// A marker serves Cache.Invalidate or Cache.Expire.
type marker struct {
	mark    func(context.Context, ...string) error
	urlTags func(string) ([]string, error)
}

func (m marker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s, err := readSelection(http.MaxBytesReader(w, r.Body, maxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, "the body is larger than 4 MiB; send the tags in several requests")
		return
	}
	var tags []string
	if err == nil {
		tags, err = s.allTags(m.urlTags)
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	if err := m.mark(r.Context(), tags...); err != nil {
		refuse(w, http.StatusServiceUnavailable, err.Error())
		return
	}
	respond(w, http.StatusOK, map[string]any{"tags": len(s.Tags), "urls": len(s.URLs), "all": s.All})
}

func readSelection(body io.Reader) (s selection, err error) {
	if err := s.decode(json.NewDecoder(body)); err != nil {
		return s, fmt.Errorf(`the body must be one JSON object such as {"tags": ["a"], "urls": ["/b"], "all": false}: %w`, err)
	}
	return s, nil
}

// decode goes field by field. One that is misspelt, or replaced by a second of
// its name, would otherwise be a success that invalidates less than was asked.
func (s *selection) decode(decoder *json.Decoder) error {
	if start, err := decoder.Token(); start != json.Delim('{') {
		return cmp.Or(err, errors.New("it is not an object"))
	}
	unread := map[json.Token]any{"tags": &s.Tags, "urls": &s.URLs, "all": &s.All}
	for {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		if name == json.Delim('}') {
			break
		}
		field, known := unread[name]
		if !known {
			return fmt.Errorf("unknown field %q", name)
		}
		if field == nil {
			return fmt.Errorf("%q is given twice", name)
		}
		if err := decoder.Decode(field); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
		unread[name] = nil
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("more follows the object"))
	}
	return nil
}

func (s selection) allTags(urlTags func(string) ([]string, error)) ([]string, error) {
	tags := make([]string, 0, len(s.Tags)+len(s.URLs)+1)
	for i, tag := range s.Tags {
		if tag == "" {
			return nil, fmt.Errorf("tags[%d] is empty", i)
		}
		tags = append(tags, tag)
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
		return nil, errors.New(`nothing is selected: give "tags", "urls" or "all": true`)
	}
	return tags, nil
}
