package graphql

import (
	"bytes"
	"encoding/json"
	"errors"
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
	var batch []map[string]json.RawMessage
	if json.Unmarshal(body, &batch) != nil {
		batch = make([]map[string]json.RawMessage, 1)
		if json.Unmarshal(body, &batch[0]) != nil {
			batch = nil
		}
	}
	if r.Header["Content-Encoding"] != nil || mayMutate([]byte(r.URL.RawQuery)) || (batch == nil && mayMutate(body)) {
		return everything, nil
	}
	for _, members := range batch {
		p := params{quoted: true, document: present(members["query"]), name: present(members["operationName"])}
		if extensions, err := gqldoc.AppendCanonical(nil, present(members["extensions"])); err == nil && p.document == nil {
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
			tags = append(tags, plan.unseenTags(present(members["variables"]))...)
		} else if err != nil && (p.document == nil || mayMutate(p.document)) {
			tags = append(tags, Everything)
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags), nil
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

// hasRun reports whether a JSON answer, or any in a batch, has data. One that has none was refused before it ran.
func hasRun(body []byte) bool {
	type answer struct{ Data json.RawMessage }
	answers := make([]answer, 1)
	if json.Unmarshal(body, &answers[0]) != nil && json.Unmarshal(body, &answers) != nil {
		return true
	}
	return slices.ContainsFunc(answers, func(a answer) bool { return a.Data != nil })
}
