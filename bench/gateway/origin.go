//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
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
			target, err := readTarget(in)
			if err != nil {
				return
			}
			path, query, _ := strings.Cut(target, "?")
			res, found := parseResource(path)
			if res.variant, err = readVariant(in, res.kind, query); err != nil {
				return
			}
			var response net.Buffers
			switch {
			case path == countPath:
				response = plainResponse("200 OK", strconv.FormatInt(count.Load(), 10))
			case found:
				count.Add(1)
				head = appendResponseHead(head[:0], res)
				response = frameResponse(head, res)
			default:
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

func readTarget(in *bufio.Reader) (string, error) {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return "", err
	}
	_, afterMethod, _ := bytes.Cut(line, []byte(" "))
	target, _, _ := bytes.Cut(afterMethod, []byte(" "))
	return string(target), nil
}

// readVariant reads a request's header, and parses it only if the answer may depend on it.
func readVariant(in *bufio.Reader, kind resourceKind, query string) (string, error) {
	if kind.isRuled() {
		h, err := textproto.NewReader(in).ReadMIMEHeader()
		return variantOf(kind, query, http.Header(h)), err
	}
	for {
		if line, err := in.ReadSlice('\n'); err != nil || len(line) <= len("\r\n") {
			return "", err
		}
	}
}

// appendResponseHead leaves out the framing header and the blank line.
func appendResponseHead(head []byte, res resource) []byte {
	head = append(head, "HTTP/1.1 200 OK\r\nDate: "...)
	head = time.Now().UTC().AppendFormat(head, http.TimeFormat)
	head = fmt.Appendf(head, "\r\nContent-Type: %s\r\n", res.kind.contentType())
	if res.kind.isRuled() {
		return head
	}
	cacheControl := "public, max-age=86400"
	if res.kind == noStoreKind {
		cacheControl = "no-store"
	}
	return fmt.Appendf(head, "Cache-Control: %s\r\nETag: \"%x-%x\"\r\n", cacheControl, res.size, res.id)
}

func frameResponse(head []byte, res resource) net.Buffers {
	body := res.source()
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
