package sqlite

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/larder-cache/larder/store/internal/sqlstore"
)

const (
	defaultMaxSize = 256 << 20
	leastMaxSize   = 1 << 20
)

// parseURL takes the path as it is written, with no escapes, so that "sqlite:" + path is right for any absolute path.
func parseURL(url string) (path string, l limits, err error) {
	scheme, path, _ := strings.Cut(url, ":")
	if !strings.EqualFold(scheme, "sqlite") {
		return "", l, errors.New("the URL must begin with sqlite:, as in sqlite:cache.db")
	}
	var options string
	if i := strings.LastIndexByte(path, '?'); i >= 0 {
		path, options = path[:i], path[i+1:]
	}
	switch path = strings.TrimPrefix(path, "//"); path {
	case "":
		return "", l, errors.New("the URL needs a path, as in sqlite:cache.db")
	case ":memory:":
		return "", l, errors.New("the store must be a file; a cache with no store already runs in memory")
	}
	if strings.HasPrefix(path, "file:") {
		return "", l, errors.New("the URL takes a path and not a file: URI; remove file:, as in sqlite:cache.db")
	}
	if path, err = expandHome(path); err != nil {
		return "", l, err
	}

	maxSize, maxMarks := uint64(defaultMaxSize), sqlstore.DefaultMaxMarks
	for option := range strings.SplitSeq(options, "&") {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "":
		case "max_size":
			if maxSize, err = humanize.ParseBytes(value); err != nil || maxSize < leastMaxSize || maxSize > math.MaxInt64 {
				return "", l, errors.New("max_size must be a size of at least 1MiB, such as 512MiB")
			}
		case "max_marks":
			if maxMarks, err = sqlstore.ParseMaxMarks(value); err != nil {
				return "", l, err
			}
		default:
			return "", l, fmt.Errorf("unknown option %q; there are max_size and max_marks", name)
		}
	}
	// Connections are opened later, when the working directory may have changed.
	path, err = filepath.Abs(path)
	return path, newLimits(int64(maxSize), int64(maxMarks)), err
}

// expandHome does what a shell would have done, had the ~ not been in the middle of a word.
func expandHome(path string) (string, error) {
	first, rest, isDirectory := strings.Cut(filepath.ToSlash(path), "/")
	switch {
	case first == "~":
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("expanding ~: %w", err)
		}
		return filepath.Join(home, rest), nil
	case isDirectory && strings.HasPrefix(first, "~"):
		return "", fmt.Errorf("only ~/ is expanded; give the full path, or write ./%s for a directory of that name", first)
	}
	return path, nil
}
