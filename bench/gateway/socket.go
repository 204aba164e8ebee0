//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// serveSocket answers every request with the contents of a file, and parses
// nothing. It shows what the kernel and the load generator allow.
func serveSocket(addr, responseFile string) error {
	response, err := os.ReadFile(responseFile)
	if err != nil {
		return err
	}
	return acceptForever(addr, func(conn net.Conn) {
		buf := make([]byte, 4*kib)
		for filled := 0; filled < len(buf); {
			n, err := conn.Read(buf[filled:])
			if err != nil {
				return
			}
			// No client here pipelines, so a request ends where the input does.
			if filled += n; !bytes.HasSuffix(buf[:filled], []byte("\r\n\r\n")) {
				continue
			}
			filled = 0
			if _, err := conn.Write(response); err != nil {
				return
			}
		}
	})
}

func prepareSocket(at site) ([]string, error) {
	response, err := fixedResponse(at.scenario)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(at.dir, "response")
	return []string{at.rig.self, socketRole, at.addr, path}, os.WriteFile(path, response, 0o644)
}

// fixedResponse is what a cache would answer for the scenario's first URL.
func fixedResponse(sc scenario) ([]byte, error) {
	res := sc.family.member(0)
	head, body := appendResponseHead(nil, res), res.body()
	if sc.conditional {
		return append(bytes.Replace(head, []byte("200 OK"), []byte("304 Not Modified"), 1), "\r\n"...), nil
	}
	if res.kind == jsonKind {
		var compressed bytes.Buffer
		w := gzip.NewWriter(&compressed)
		_, err := w.Write(body)
		if err := errors.Join(err, w.Close()); err != nil {
			return nil, err
		}
		head, body = append(head, "Content-Encoding: gzip\r\n"...), compressed.Bytes()
	}
	return fmt.Appendf(head, "Content-Length: %d\r\n\r\n%s", len(body), body), nil
}
