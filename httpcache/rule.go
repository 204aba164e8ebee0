package httpcache

import (
	"net/http"
	"time"

	"github.com/larder-cache/larder"
)

// A Rule says how the requests that match it are cached. The first that matches applies.
//
// Under a rule the order of query parameters and tracking parameters do not split
// entries, and the handler is given the request as it was keyed.
type Rule struct {
	// Path is a pattern of http.ServeMux, such as "/products/{id}" or "GET example.com/docs/".
	// It may be empty if Host is set. A path with a "." or ".." segment matches no rule.
	Path string
	// Host limits the rule to one host name, on any port.
	Host string

	// Policy is how long Larder keeps a successful response, whatever lifetime its
	// header gives. The zero Policy leaves that to the response. Private means ScopeUser.
	// No rule stores a response with no-store or Set-Cookie.
	Policy larder.Policy
	// BrowserMaxAge is how long a browser may reuse a response without asking. No invalidation reaches it.
	BrowserMaxAge time.Duration
	// EdgeMaxAge is how long a CDN may. It needs ScopePublic.
	EdgeMaxAge time.Duration

	// Scope says who shares a response.
	Scope Scope
	// Vary adds parts of the request to the key.
	Vary Vary
	// IgnoreQuery names query parameters to remove, besides the tracking ones. A name may end in "*".
	IgnoreQuery []string
	// ExactQuery leaves the query as it came, as a signed URL needs.
	ExactQuery bool
	// Languages are those that the origin supports, the default first. Accept-Language is reduced to one of them.
	Languages []string
	// Key returns anything else that a response depends on. It sees the client's own
	// request, and the handler gets its result in the Larder-Key header.
	Key func(*http.Request) string
	// BypassCookies names cookies with which a request neither uses nor fills the cache. A name may end in "*".
	BypassCookies []string

	// Tags are given to every response. They may hold path values, as in "product:{id}".
	Tags []string
	// Refresh lets a client force a reload: see Config.Refresh.
	Refresh bool
	// AcrossDeploys lets a new build serve the responses that an older one stored.
	AcrossDeploys bool
	// ESI has the Edge Side Includes in a response carried out for each request.
	ESI bool

	// OriginHeaders are set on every request that the origin gets, in place of the client's.
	OriginHeaders map[string]string
	// Origin answers the rule's requests in place of the wrapped handler.
	Origin http.Handler
	// OriginURL is the base URL that Origin stands for, if it is a proxy. An ESI include
	// may then give a URL under it, and another origin's stored responses are not served.
	OriginURL string
}

// A Scope says who shares the responses of a rule.
type Scope string

const (
	// ScopeAuto keys a response on the credentials, the cookies and every header that is not
	// known to be neutral. It is the default for a rule with a Policy, Vary headers or cookies, a Key or Refresh.
	ScopeAuto Scope = "auto"
	// ScopePublic shares a response with everyone. The origin is sent none of those, except what Vary names.
	ScopePublic Scope = "public"
	// ScopeUser keys as ScopeAuto does, also stores private responses, and caches nothing without a credential.
	ScopeUser Scope = "user"
)

// Vary names the parts of a request that are in its key and are sent to the origin.
// The name of a cookie or a parameter may end in "*".
type Vary struct {
	Headers []string
	Cookies []string
	// Query, unless it is nil, lists the only parameters that are kept.
	Query []string
}

// Refresh says how a client forces a reload, under a rule that allows it.
type Refresh struct {
	// Parameter is a query parameter, by default "refresh". Like Header, it asks for a
	// reload if it is "1" or "true", and is neither in the key nor sent to the origin.
	Parameter string
	// Header is by default "Larder-Refresh".
	Header string
	// Interval is the least time between two forced reloads of one key. The default is 10 seconds.
	Interval time.Duration
}
