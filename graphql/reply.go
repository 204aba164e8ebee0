package graphql

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/larder-cache/larder/internal/gqldoc"
)

// A reply is the origin's whole response. Its body must be released.
type reply struct {
	status int
	header http.Header
	body   buffer
}

func (g *core) newReply(needed bool) *reply {
	return &reply{header: make(http.Header), body: buffer{engine: g.engine, limit: g.maxAnswer, needed: needed}}
}

// decode undoes gzip, the one coding that the origin is offered.
func (r *reply) decode() {
	if r.body.err != nil || !strings.EqualFold(r.header.Get("Content-Encoding"), "gzip") {
		return
	}
	encoded := r.body.data
	r.body.data = nil
	unzipped, err := gzip.NewReader(bytes.NewReader(encoded))
	if err == nil {
		_, err = io.Copy(&r.body, unzipped)
	}
	if r.body.err = err; err == nil {
		delete(r.header, "Content-Encoding")
		r.setBody(r.body.data)
	}
}

// setBody replaces the body, and removes what described the old one.
func (r *reply) setBody(body []byte) {
	r.body.data = body
	for _, name := range [...]string{"Etag", "Last-Modified", "Content-Digest", "Repr-Digest", "Digest", "Content-Md5", "Trailer"} {
		delete(r.header, name)
	}
	r.header["Content-Length"] = []string{strconv.Itoa(len(body))}
}

// read takes out of the reply what was added to the document. It reports false if it is not a GraphQL answer.
func (r *reply) read(p *plan, plain bool) (answer gqldoc.Answer, ok bool) {
	if r.decode(); r.body.err != nil {
		return answer, false
	}
	read := p.Read
	if plain {
		read = p.ReadPlain
	}
	answer, err := read(r.body.data)
	if err == nil {
		r.setBody(answer.Body)
	}
	return answer, err == nil
}
