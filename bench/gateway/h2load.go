//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/bench/internal/stat"
)

// streamsPerConnection is above one because multiplexing is what HTTP/2 is for.
const streamsPerConnection = 8

func runH2load(ctx context.Context, l load) (loadResult, error) {
	var urls []byte
	for _, r := range l.requests {
		urls = fmt.Appendf(urls, "http://%s%s\n", l.site.addr, r.resource.path())
	}
	urlsPath, logPath := filepath.Join(l.site.dir, "urls"), filepath.Join(l.site.dir, "h2load.log")
	// h2load appends to its log, so the last round's must be emptied.
	if err := errors.Join(os.WriteFile(urlsPath, urls, 0o644), os.WriteFile(logPath, nil, 0o644)); err != nil {
		return loadResult{}, err
	}
	out, err := l.generate(ctx, h2loadProgram,
		"--threads", "1",
		"--clients", strconv.Itoa(connections),
		"--max-concurrent-streams", strconv.Itoa(streamsPerConnection),
		"--duration", strconv.Itoa(int(l.duration.Seconds())),
		"--input-file", urlsPath,
		// The summary has no percentiles.
		"--log-file", logPath)
	if err != nil {
		return loadResult{}, err
	}
	result, err := parseH2load(out)
	if err != nil {
		return loadResult{}, err
	}
	requestLog, err := os.Open(logPath)
	if err != nil {
		return loadResult{}, err
	}
	result.p99, err = parseH2loadLog(requestLog)
	return result, errors.Join(err, requestLog.Close())
}

func parseH2load(out string) (loadResult, error) {
	var (
		result                    loadResult
		rate                      float64
		failed, errored, timedOut int64
		unusedText                string
		unused                    int64
	)
	scan := func(prefix, format string, into ...any) error {
		_, rest, _ := strings.Cut(out, "\n"+prefix)
		_, err := fmt.Sscanf(rest, format, into...)
		return err
	}
	err := errors.Join(
		scan("finished in ", "%s %f req/s", &unusedText, &rate),
		scan("requests: ", "%d total, %d started, %d done, %d succeeded, %d failed, %d errored, %d timeout",
			&unused, &unused, &unused, &result.requests, &failed, &errored, &timedOut),
		scan("traffic: ", "%s (%d) total", &unusedText, &result.bytes),
	)
	switch {
	case err != nil:
		return loadResult{}, fmt.Errorf("no summary in h2load's output: %w\n%s", err, out)
	case failed+errored+timedOut > 0:
		return loadResult{}, fmt.Errorf("requests went wrong: %d failed, %d errored, %d timed out", failed, errored, timedOut)
	case result.requests == 0 || rate == 0:
		return loadResult{}, errors.New("no request was answered")
	}
	// The rate is over the measured period; "finished in" includes shutting down.
	result.elapsed = time.Duration(float64(result.requests) / rate * float64(time.Second))
	return result, nil
}

// parseH2loadLog returns the p99 of a log whose lines hold a start time, a
// status and a latency in microseconds.
func parseH2loadLog(requestLog io.Reader) (time.Duration, error) {
	var latencies []time.Duration
	lines := bufio.NewScanner(requestLog)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 3 {
			return 0, fmt.Errorf("short line in h2load's log: %q", lines.Text())
		}
		if fields[1] != strconv.Itoa(http.StatusOK) {
			return 0, fmt.Errorf("a response had status %s", fields[1])
		}
		micros, err := strconv.ParseInt(fields[2], 10, 64)
		if err != nil {
			return 0, fmt.Errorf("h2load's log: %w", err)
		}
		latencies = append(latencies, time.Duration(micros)*time.Microsecond)
	}
	if err := lines.Err(); err != nil {
		return 0, err
	}
	if len(latencies) == 0 {
		return 0, errors.New("h2load's log is empty")
	}
	return stat.Percentile(latencies, 99), nil
}
