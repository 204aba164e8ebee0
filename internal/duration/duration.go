// Package duration reads a length of time as policies and the gateway's file write it.
package duration

import (
	"strconv"
	"strings"
	"time"
)

// Examples shows the forms that Parse reads, for error messages.
const Examples = "90, 500ms, 5m, 24h or 7d"

// Parse adds days and bare seconds to what time.ParseDuration reads.
func Parse(text string) (time.Duration, error) {
	isNumber := func(s string) bool { return s != "" && strings.Trim(s, "0123456789.") == "" }
	if isNumber(text) {
		text += "s"
	} else if days, rest, _ := strings.Cut(text, "d"); isNumber(days) {
		if n, err := strconv.ParseFloat(days, 64); err == nil {
			text = strconv.FormatFloat(24*n, 'f', -1, 64) + "h" + rest
		}
	}
	return time.ParseDuration(text)
}
