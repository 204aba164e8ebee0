// Package accesslog writes a line of JSON for each of the gateway's requests, without ever making one wait.
package accesslog

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// maxPending bounds the lines that wait, some 20,000 of them. As many again may be in the write that they wait for.
	maxPending = 4 << 20
	// gathering is the pause after a write, which makes one system call of many lines.
	gathering = 10 * time.Millisecond
	// closePatience is how long Close waits for a disk or a pipe.
	closePatience = 2 * time.Second
)

// Log is an access log. A nil one is off: its methods do nothing, and wrap nothing.
type Log struct {
	open     func() (io.WriteCloser, error)
	problems *slog.Logger
	dropped  atomic.Int64

	wake, stopped chan struct{}

	mu      sync.Mutex
	pending []byte
	// next is the file that Reopen has opened. Only the writer changes files, so none is closed during a write.
	next   io.WriteCloser
	closed bool
}

// Open appends to a file, or writes to standard output for "-". It returns nil for no name.
func Open(name string, problems *slog.Logger) (*Log, error) {
	switch name {
	case "":
		return nil, nil
	case "-":
		// Go would otherwise end the process when the reader of its standard output has gone.
		signal.Ignore(syscall.SIGPIPE)
		return start(func() (io.WriteCloser, error) { return unclosed{os.Stdout}, nil }, problems)
	}
	return start(func() (io.WriteCloser, error) {
		// A named pipe that has no reader is an error, rather than a wait without end.
		return os.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
	}, problems)
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

func start(open func() (io.WriteCloser, error), problems *slog.Logger) (*Log, error) {
	file, err := open()
	if err != nil {
		return nil, err
	}
	l := &Log{open: open, problems: problems, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	go l.writeUntilClosed(file)
	return l, nil
}

// Reopen moves on to the file that now has the log's name. After an error the old file stays in use.
func (l *Log) Reopen() error {
	if l == nil {
		return nil
	}
	file, err := l.open()
	if err != nil {
		return err
	}
	l.mu.Lock()
	if !l.closed {
		file, l.next = l.next, file
	}
	l.mu.Unlock()
	if file != nil {
		_ = file.Close() // nothing was written to it
	}
	l.signal()
	return nil
}

// Dropped counts the lines that found no room, or could not be written.
func (l *Log) Dropped() int64 { return l.dropped.Load() }

// Close writes the lines that wait, unless that takes too long.
func (l *Log) Close() {
	if l == nil {
		return
	}
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.signal()
	select {
	case <-l.stopped:
	case <-time.After(closePatience):
		l.problems.Warn("the access log is not being read or written, so its last lines are lost")
	}
}

func (l *Log) add(line []byte) {
	l.mu.Lock()
	first, fits := len(l.pending) == 0, !l.closed && len(l.pending)+len(line) <= maxPending
	if fits {
		l.pending = append(l.pending, line...)
	}
	l.mu.Unlock()
	if !fits {
		l.dropped.Add(1)
	} else if first {
		l.signal()
	}
}

func (l *Log) signal() {
	select {
	case l.wake <- struct{}{}:
	default: // the writer has yet to take an earlier one, and looks at everything when it does
	}
}

func (l *Log) writeUntilClosed(file io.WriteCloser) {
	defer close(l.stopped)
	out := output{Log: l, file: file}
	var lines []byte
	for range l.wake {
		l.mu.Lock()
		next, closed := l.next, l.closed
		lines, l.pending, l.next = l.pending, lines[:0], nil
		l.mu.Unlock()
		if next != nil {
			_ = out.file.Close() // each write has reported its own failure
			out.file = next
		}
		if out.write(lines); closed {
			_ = out.file.Close()
			return
		}
		time.Sleep(gathering)
	}
}

// output is what only the writer uses.
type output struct {
	*Log
	file io.WriteCloser
	// torn is set if a write has ended inside a line, as on a full disk.
	torn     bool
	reported int64
	warnedAt time.Time
}

func (o *output) write(lines []byte) {
	if o.torn && len(lines) > 0 {
		_, err := o.file.Write([]byte("\n"))
		o.torn = err != nil
	}
	n, err := o.file.Write(lines)
	if n > 0 {
		o.torn = lines[n-1] != '\n'
	}
	dropped := o.dropped.Add(int64(bytes.Count(lines[n:], []byte("\n"))))
	if dropped > o.reported && time.Since(o.warnedAt) >= time.Minute {
		cause := "it is not taking them fast enough"
		if err != nil {
			cause = err.Error()
		}
		o.problems.Warn("lines of the access log were dropped", "lines", dropped-o.reported, "cause", cause)
		o.reported, o.warnedAt = dropped, time.Now()
	}
}
