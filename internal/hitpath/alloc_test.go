//go:build !race

package hitpath

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/larder-cache/larder/internal/hit"
)

func TestHitAllocatesNothing(t *testing.T) {
	request := []byte(get("/hit", "user-agent: test", "Accept: */*", "Accept-Encoding: gzip, br", "Connection: keep-alive"))
	for _, size := range []int{2000, 300 << 10} {
		head, body := fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", size), make([]byte, size)
		r := newRig(t, options{answer: func(_ *http.Request, dst []byte) (hit.Response, bool) {
			return hit.Response{Head: append(dst, head...), Body: body}, true
		}})
		r.expectHitsWithoutAllocation(request, len(head)+size)
	}
}

func (r *rig) expectHitsWithoutAllocation(request []byte, responseSize int) {
	r.t.Helper()
	c, response := r.open(), make([]byte, responseSize)
	allocations := testing.AllocsPerRun(200, func() {
		_, err := c.Write(request)
		must(r.t, err)
		_, err = io.ReadFull(c.Conn, response)
		must(r.t, err)
	})
	r.expectCounts(201, 1)
	if allocations != 0 {
		r.t.Errorf("a request of %d bytes with a hit of %d makes %v allocations", len(request), responseSize, allocations)
	}
}

func TestHitFromTheMiddlewareAllocatesNothing(t *testing.T) {
	r := newRig(t, options{stored: []string{"/bytes/2000"}})
	c := r.open()
	request := []byte(get("/bytes/2000", "Accept: */*", "Accept-Encoding: gzip, br"))
	body, response := []byte(bodyOf(2000)), make([]byte, 8<<10)
	allocations := testing.AllocsPerRun(200, func() {
		_, err := c.Write(request)
		for n, m := 0, 0; err == nil && !bytes.HasSuffix(response[:n], body); n += m {
			m, err = c.Read(response[n:])
		}
		must(t, err)
	})
	r.expectCounts(201, 1)
	if allocations != 0 {
		t.Errorf("a hit makes %v allocations", allocations)
	}
}

func TestPostedHitAllocatesNothing(t *testing.T) {
	for _, size := range []int{200, 10 << 10, maxBody} {
		r := newRig(t, options{shortWhile: patience})
		r.expectHitsWithoutAllocation([]byte(query("hit"+bodyOf(size-3))), len(appendEchoHead(nil, size))+size)
	}
}
