package yamlfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Problem is an error or a warning, and where its cause is.
type Problem struct {
	File    string // empty if the cause is in no file
	Line    int    // 0 if it is on no line
	Warning bool
	Text    string
}

// Place returns FILE:LINE, or as much of it as is known.
func (p Problem) Place() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// String has the form of a compiler's message, which editors can jump to.
func (p Problem) String() string {
	kind := "error"
	if p.Warning {
		kind = "warning"
	}
	return fmt.Sprintf("%s: %s: %s", cmp.Or(p.Place(), "larder"), kind, p.Text)
}

// Problems is an error of one line for each.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Fatal reports whether any is more than a warning.
func (ps Problems) Fatal() bool {
	return slices.ContainsFunc(ps, func(p Problem) bool { return !p.Warning })
}

// Sorted returns them by line, and each once, however many aliases led to it.
func (ps Problems) Sorted() Problems {
	return slices.Compact(slices.SortedFunc(slices.Values(ps), func(a, b Problem) int {
		return cmp.Or(a.Line-b.Line, strings.Compare(a.Text, b.Text))
	}))
}
