package graphql

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/internal/gqldoc"
)

// refusalOf returns Larder's own answer to a request that it will not pass on.
func refusalOf(err error, request http.Header) *reply {
	r, code, text := &reply{status: http.StatusBadRequest, header: make(http.Header)}, "BAD_REQUEST", err.Error()
	_, limited := errors.AsType[*gqldoc.LimitError](err)
	_, overOuterLimit := errors.AsType[*http.MaxBytesError](err)
	switch {
	case errors.Is(err, errNotPersisted):
		r.status, code = http.StatusOK, "PERSISTED_QUERY_NOT_FOUND"
	case errors.Is(err, errMutationByGet):
		r.status, r.header["Allow"] = http.StatusMethodNotAllowed, []string{http.MethodPost}
	case errors.Is(err, os.ErrDeadlineExceeded):
		r.status, text = http.StatusRequestTimeout, "the request's body has stalled"
	case errors.Is(err, errTooLarge) || overOuterLimit:
		r.status, code = http.StatusRequestEntityTooLarge, "LIMIT_EXCEEDED"
	case errors.Is(err, errNoRoom):
		r.status, code, r.header["Retry-After"] = http.StatusServiceUnavailable, "UNAVAILABLE", []string{"1"}
	case limited:
		code = "LIMIT_EXCEEDED"
	case !errors.Is(err, errBadHash):
		text = "the request's body could not be read"
	}
	r.body.data, _ = json.Marshal(map[string]any{"errors": []any{map[string]any{"message": text, "extensions": map[string]string{"code": code}}}})

	media := "application/json"
	if accept := strings.Join(request["Accept"], ","); strings.Contains(accept, "application/graphql-response+json") && r.status != http.StatusOK {
		media = "application/graphql-response+json"
	}
	r.header.Set("Content-Type", media+"; charset=utf-8")
	r.header.Set("Content-Length", strconv.Itoa(len(r.body.data)))
	r.header.Set("Cache-Control", "private, no-store")
	// A script on another site must be able to read that it should send its document. This says nothing of any user.
	if origin := request.Get("Origin"); origin != "" && errors.Is(err, errNotPersisted) {
		r.header.Set("Access-Control-Allow-Origin", origin)
		r.header.Set("Access-Control-Allow-Credentials", "true")
	}
	markBypass(r.header, refusalOwn)
	return r
}

// markBypass marks a response that has not been through the HTTP cache.
func markBypass(h http.Header, why string) {
	h.Set("X-Cache", "BYPASS")
	h.Add("Cache-Status", "larder; fwd=request; detail="+why)
}
