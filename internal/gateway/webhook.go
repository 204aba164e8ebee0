package gateway

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/larder-cache/larder/internal/hit"
	"github.com/larder-cache/larder/internal/pattern"
	"github.com/larder-cache/larder/webhook"
)

// webhooks holds the handlers of the file's webhooks, by webhookKey.
type webhooks map[string]http.Handler

// webhookKey is the same for every spelling of a path. A delivery with a slash too many
// would otherwise go to the origin, whose 200 would tell the sender that all is well.
func webhookKey(path string) string { return strings.ToLower(pattern.Resolved(path)) }

func (g *Gateway) newWebhooks(s *setup) (hooks webhooks, err error) {
	hooks = webhooks{}
	for _, section := range s.config.file.webhooks {
		config := section.Config
		config.URLTags = s.middleware.URLTags
		if hooks[webhookKey(section.path)], err = webhook.New(g.cache, config); err != nil {
			return nil, err
		}
	}
	return hooks, nil
}

// before returns a handler that leaves to next what is not for a webhook. It goes
// before the front, whose limits are for the origin and would lift a webhook's deadline.
func (hooks webhooks) before(next http.Handler) http.Handler {
	if len(hooks) == 0 {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hook := hooks[webhookKey(r.URL.Path)]; hook != nil {
			hook.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// hitsBefore is before for the hit path. Only an ESI include can have stored a response
// for a webhook's path, so it is enough to know the plain spelling, without allocating.
func (hooks webhooks) hitsBefore(next hit.Func) hit.Func {
	if len(hooks) == 0 {
		return next
	}
	var endpoints []*endpoint
	for path := range hooks {
		endpoints = append(endpoints, &endpoint{path: (&url.URL{Path: path}).EscapedPath()})
	}
	return func(r *http.Request, dst []byte) (hit.Response, bool) {
		for _, e := range endpoints {
			if e.isPlainlyFor(r) {
				return hit.Response{}, false
			}
		}
		return next(r, dst)
	}
}
