package graphql

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"

	"github.com/larder-cache/larder/internal/gqldoc"
)

// This file finds the mutations in requests that pass through whole: batches, uploads, and whatever cannot be read.

// uploadBoundary returns that of a multipart request, or "".
func uploadBoundary(h http.Header) string {
	if isPlainJSON(h) {
		return ""
	}
	if media, parameters, _ := mime.ParseMediaType(h.Get("Content-Type")); media == "multipart/form-data" {
		return parameters["boundary"]
	}
	return ""
}

// uploadedOperations reads the first part of an upload, which has its operations.
func uploadedOperations(body io.Reader, boundary string) ([]byte, error) {
	part, err := multipart.NewReader(body, boundary).NextPart()
	if err != nil || part.FormName() != "operations" {
		return nil, gqldoc.ErrMalformed
	}
	return io.ReadAll(part)
}

// unseenIn returns the tags to invalidate once a POST that passes through has run.
func (g *core) unseenIn(r *http.Request, body []byte) (tags []string, err error) {
	everything := []string{Everything}
	if boundary := uploadBoundary(r.Header); boundary != "" {
		if body, err = uploadedOperations(bytes.NewReader(body), boundary); err != nil {
			return everything, nil //nolint:nilerr // the origin may read it
		}
	}
	batch, err := requestsIn(body)
	if err != nil {
		return nil, err
	}
	if r.Header["Content-Encoding"] != nil || mayMutate([]byte(r.URL.RawQuery)) || (batch == nil && mayMutate(body)) {
		return everything, nil
	}
	for _, members := range batch {
		p := params{quoted: true, document: present(members.Query), name: present(members.OperationName)}
		if extensions, err := gqldoc.AppendCanonical(nil, present(members.Extensions)); err == nil && p.document == nil {
			_ = p.takeHash(extensions) // without a hash it is unknown
		}
		if p.document == nil && p.hash == nil {
			tags = append(tags, Everything) // it has an id that only the origin knows
			continue
		}
		plan, err := g.planFor(r.Context(), &p)
		if _, limited := errors.AsType[*gqldoc.LimitError](err); limited {
			return nil, err
		}
		if err == nil && plan.Kind == gqldoc.Mutation {
			tags = append(tags, plan.unseenTags(present(members.Variables))...)
		} else if err != nil && (p.document == nil || mayMutate(p.document)) {
			tags = append(tags, Everything)
		}
		if len(tags) > maxExpansions {
			return everything, nil
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags), nil
}

type members struct{ Query, OperationName, Variables, Extensions json.RawMessage }

// maxBatch is far more than clients put together.
const maxBatch = 1000

// requestsIn returns the members of each request in a body, or nil if it is not JSON. Unlike ParseParams, it takes whatever a server may.
func requestsIn(body []byte) (batch []members, err error) {
	if !json.Valid(body) {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		_, _ = decoder.Token() // it is valid
	}
	for decoder.More() {
		var members members
		if len(batch) == maxBatch {
			return nil, &gqldoc.LimitError{Text: fmt.Sprintf("the batch has more than %d requests", maxBatch)}
		}
		_ = decoder.Decode(&members) // what is not an object has none of them
		batch = append(batch, members)
	}
	return batch, nil
}

func present(raw json.RawMessage) []byte {
	if string(raw) == "null" {
		return nil
	}
	return raw
}

// mayMutate reports whether text that could not be parsed has the word, however a form would spell it.
func mayMutate(text []byte) bool {
	plain, _ := url.QueryUnescape(string(text))
	return bytes.Contains(text, []byte("mutation")) || bytes.Contains([]byte(plain), []byte("mutation"))
}
