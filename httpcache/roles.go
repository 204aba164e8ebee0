package httpcache

// A role is what a request header can mean for who gets which response.
type role uint8

const (
	// roleUnknown is that of any header that may say who is asking.
	roleUnknown role = iota
	// roleNegotiating chooses among responses, and is keyed and sent under every scope.
	roleNegotiating
	// roleRouting is part of the URL: see routingHeaders.
	roleRouting
	// roleHandled chooses a part or a coding of a response, which the cache itself accounts for.
	roleHandled
	// roleTracing is sent without being keyed.
	roleTracing
	// roleCourtesy is about the client's software or connection.
	roleCourtesy
	// roleAmbient is added by browsers and proxies. Like roleCourtesy it is neither keyed nor sent
	// under a scope, but a Transport keys on it, since a program sets one only for a reason.
	roleAmbient
)

var (
	negotiatingHeaders = [...]string{"Accept", "Accept-Language", "Origin"}
	// userHeaders stand for a user in the Vary of a private response.
	userHeaders = [...]string{"Authorization", "Cookie"}
)

// The headers of Larder's own, which no handler gets from a client.
const (
	refreshHeader = "Larder-Refresh"
	warmHeader    = "Larder-Warm"
	keyHeader     = "Larder-Key"
	hopHeader     = "Larder-Hop"
)

var ownHeaders = [...]string{refreshHeader, warmHeader, keyHeader, hopHeader}

func isOwnHeader(name string) bool { return isOneOf(name, ownHeaders[:]...) }

var roles = func() map[string]role {
	m := map[string]role{}
	for role, names := range map[role][]string{
		roleNegotiating: negotiatingHeaders[:],
		roleRouting:     routingHeaders[:],
		roleHandled:     {acceptEncoding, "If-Modified-Since", "If-None-Match", "If-Range", "Range"},
		roleTracing: {
			"Client-Request-Id", "Correlation-Id", "Request-Id", "X-Correlation-Id", "X-Ms-Client-Request-Id", "X-Request-Id",
			"B3", "Baggage", "Newrelic", "Sentry-Trace", "Traceparent", "Tracestate", "Uber-Trace-Id", "X-Amzn-Trace-Id",
			"X-B3-Flags", "X-B3-Parentspanid", "X-B3-Sampled", "X-B3-Spanid", "X-B3-Traceid", "X-Cloud-Trace-Context",
			"X-Datadog-Origin", "X-Datadog-Parent-Id", "X-Datadog-Sampling-Priority", "X-Datadog-Tags", "X-Datadog-Trace-Id",
			"Cdn-Loop", "Via", // by which proxies find a loop
		},
		roleCourtesy: {"Cache-Control", "Connection", "Content-Length", "Pragma", "Priority", "User-Agent"},
		roleAmbient: append(ownHeaders[:],
			"Accept-Charset", "Dnt", "From", "Http2-Settings", "Keep-Alive", "Purpose", "Referer", "Save-Data", "Te", "Upgrade",
			"Upgrade-Insecure-Requests", "Sec-Gpc", "Sec-Purpose", "Sec-Ch-Ua", "Sec-Ch-Ua-Mobile", "Sec-Ch-Ua-Platform",
			"Sec-Fetch-Dest", "Sec-Fetch-Mode", "Sec-Fetch-Site", "Sec-Fetch-Storage-Access", "Sec-Fetch-User", "Postman-Token",
			"X-Forwarded-For", "X-Forwarded-Server", "X-Original-Forwarded-For", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip",
			"Cf-Connecting-Ip", "Cf-Ray", "Cf-Visitor", "Cloudfront-Viewer-Address", "X-Amz-Cf-Id", "Fastly-Client-Ip", "Fastly-Ff",
			"X-Timer", "X-Varnish", "X-Vercel-Id", "Fly-Client-Ip", "Fly-Request-Id", "X-Azure-Ref", "X-Request-Start",
			"X-Envoy-Attempt-Count", "X-Envoy-Expected-Rq-Timeout-Ms", "X-Envoy-External-Address", "X-Scheme",
		),
	} {
		for _, name := range names {
			m[name] = role
		}
	}
	return m
}()
