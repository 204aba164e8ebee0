//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// countPath answers with the number of other requests that the origin has had.
const countPath = "/count"

// serveOrigin speaks just enough HTTP/1.1 for a proxy's GET requests. It shares
// a core with the load generator, where net/http would cost enough to limit
// the miss scenarios.
func serveOrigin(addr string) error {
	var count atomic.Int64
	return acceptForever(addr, func(conn net.Conn) {
		in := bufio.NewReader(conn)
		var head []byte
		for {
			path, err := readRequestPath(in)
			if err != nil {
				return
			}
			var response net.Buffers
			if path == countPath {
				response = plainResponse("200 OK", strconv.FormatInt(count.Load(), 10))
			} else if res, ok := parseResource(path); ok {
				count.Add(1)
				head = appendResponseHead(head[:0], res)
				response = frameResponse(head, res)
			} else {
				response = plainResponse("404 Not Found", "no such resource")
			}
			if _, err := response.WriteTo(conn); err != nil {
				return
			}
		}
	})
}

func acceptForever(addr string, serve func(net.Conn)) error {
	ln, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	for {
		conn, err := ln.Accept()
		if err != nil {
			return err
		}
		go func() {
			serve(conn)
			_ = conn.Close() // The peer has already gone.
		}()
	}
}

func readRequestPath(in *bufio.Reader) (string, error) {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return "", err
	}
	_, afterMethod, _ := bytes.Cut(line, []byte(" "))
	target, _, _ := bytes.Cut(afterMethod, []byte(" "))
	path := string(target) // Copied now: the next read reuses the buffer.
	for err == nil && len(line) > len("\r\n") {
		line, err = in.ReadSlice('\n')
	}
	return path, err
}

// appendResponseHead leaves out the framing header and the blank line.
func appendResponseHead(head []byte, res resource) []byte {
	contentType, cacheControl := "application/octet-stream", "public, max-age=86400"
	if res.kind == jsonKind {
		contentType = "application/json"
	}
	if res.kind == noStoreKind {
		cacheControl = "no-store"
	}
	head = append(head, "HTTP/1.1 200 OK\r\nDate: "...)
	head = time.Now().UTC().AppendFormat(head, http.TimeFormat)
	return fmt.Appendf(head, "\r\nContent-Type: %s\r\nCache-Control: %s\r\nETag: \"%x-%x\"\r\n",
		contentType, cacheControl, res.size, res.id)
}

func frameResponse(head []byte, res resource) net.Buffers {
	body := res.body()
	if res.kind != chunkedKind {
		return net.Buffers{head, fmt.Appendf(nil, "Content-Length: %d\r\n\r\n", len(body)), body}
	}
	response := net.Buffers{head, []byte("Transfer-Encoding: chunked\r\n\r\n")}
	for chunk := range slices.Chunk(body, 16*kib) {
		response = append(response, fmt.Appendf(nil, "%x\r\n", len(chunk)), chunk, []byte("\r\n"))
	}
	return append(response, []byte("0\r\n\r\n"))
}

func plainResponse(status, body string) net.Buffers {
	return net.Buffers{fmt.Appendf(nil, "HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body)}
}
