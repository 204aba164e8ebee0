package httpcache

import (
	"iter"
	"net/http"
	"strings"
	"time"
)

// trim is strings.Trim for white space, without the set that that builds for each call.
func trim(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

func isOneOf(s string, words ...string) bool {
	for _, word := range words {
		if strings.EqualFold(s, word) {
			return true
		}
	}
	return false
}

// appendLower appends s with its ASCII letters in lower case.
func appendLower(dst []byte, s string) []byte {
	for i := range len(s) {
		c := s[i]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

// cutOutsideQuotes returns the trimmed text before the first separator that is not in a quoted string.
func cutOutsideQuotes(s, separators string) (before, after string) {
	quoted := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case !quoted && (c == ',' || c == ';') && strings.IndexByte(separators, c) >= 0:
			return trim(s[:i]), s[i+1:]
		}
	}
	return trim(s), ""
}

// leavesQuoteOpen is given one part of a list.
func leavesQuoteOpen(part string) bool {
	if strings.IndexByte(part, '"') < 0 {
		return false
	}
	_, after := cutOutsideQuotes(part+",next", ",")
	return after == ""
}

// split yields the non-empty parts of s between commas or semicolons, whichever are given.
func split(s, separators string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := s; rest != ""; {
			var part string
			if part, rest = cutOutsideQuotes(rest, separators); part != "" && !yield(part) {
				return
			}
		}
	}
}

// members yields the members of a list-based field (RFC 9110, 5.6.1).
func members(lines []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range lines {
			for member := range split(line, ",") {
				if !yield(member) {
					return
				}
			}
		}
	}
}

// parseDigits reads a non-negative integer, which stops growing at limit.
func parseDigits(s string, limit int64) (n int64, ok bool) {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return 0, false
		}
		n = min(n*10+int64(s[i]-'0'), limit)
	}
	return n, s != ""
}

const (
	maxSeconds = 1 << 31 // RFC 9111, 1.2.2
	maxOffset  = 1 << 59
)

// parseSeconds reads an invalid number as zero.
func parseSeconds(s string) time.Duration {
	n, _ := parseDigits(s, maxSeconds)
	return time.Duration(n) * time.Second
}

// parseDate reads an HTTP date in any case of letters, and in GMT only (RFC 9111, 4.2).
func parseDate(s string) (time.Time, bool) {
	layout := time.ANSIC
	if end := len(s) - len(" GMT"); end > 0 && strings.EqualFold(s[end:], " GMT") {
		if s, layout = s[:end], strings.TrimSuffix(http.TimeFormat, " GMT"); s[min(3, end-1)] != ',' {
			layout = "Monday, 02-Jan-06 15:04:05"
		} else if len(s) != len(layout) {
			return time.Time{}, false
		}
	}
	if s == "" {
		return time.Time{}, false
	}
	t, err := time.Parse(layout, s)
	return t, err == nil
}
