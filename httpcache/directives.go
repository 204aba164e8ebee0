package httpcache

import (
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
)

// directives are those of Cache-Control that a shared cache acts on. The forms
// of private and no-cache that name fields are read as if they named none.
type directives struct {
	maxAge, sMaxAge, staleWhileRevalidate, staleIfError seconds

	public, private, noStore, noCache bool
	mustRevalidate, proxyRevalidate   bool
	mustUnderstand, noTransform       bool
	onlyIfCached                      bool
}

type seconds struct {
	value   time.Duration
	present bool
}

// saysShared reports whether they say public, or give a lifetime that a shared cache would use.
func (d *directives) saysShared() bool { return d.public || d.sMaxAge.value > 0 || d.maxAge.value > 0 }

// field returns where the directive with a lower-case name is kept, if anywhere.
func (d *directives) field(name string) (*bool, *seconds) {
	switch name {
	case "max-age":
		return nil, &d.maxAge
	case "s-maxage":
		return nil, &d.sMaxAge
	case "stale-while-revalidate":
		return nil, &d.staleWhileRevalidate
	case "stale-if-error":
		return nil, &d.staleIfError
	case "public":
		return &d.public, nil
	case "private":
		return &d.private, nil
	case "no-store":
		return &d.noStore, nil
	case "no-cache":
		return &d.noCache, nil
	case "must-revalidate":
		return &d.mustRevalidate, nil
	case "proxy-revalidate":
		return &d.proxyRevalidate, nil
	case "must-understand":
		return &d.mustUnderstand, nil
	case "no-transform":
		return &d.noTransform, nil
	case "only-if-cached":
		return &d.onlyIfCached, nil
	}
	return nil, nil
}

// parseDirectives takes the first of a repeated duration, and an invalid one as
// zero (RFC 9111, 4.2.1). It also splits at semicolons, so that the slip
// "public; private" keeps a response private.
func parseDirectives(lines []string) (d directives) {
	var buffer [32]byte
	for _, line := range lines {
		for directive := range split(line, ",;") {
			name, argument, _ := strings.Cut(directive, "=")
			switch flag, duration := d.field(borrow(appendLower(buffer[:0], trim(name)))); {
			case flag != nil:
				*flag = true
			case duration != nil && !duration.present:
				if len(argument) >= 2 && argument[0] == '"' && argument[len(argument)-1] == '"' {
					argument = argument[1 : len(argument)-1]
				}
				*duration = seconds{parseSeconds(argument), true}
			}
		}
	}
	return d
}

// parseTargeted reads a field such as CDN-Cache-Control, which is ignored if it is empty or
// malformed (RFC 9213, 2.1).
func parseTargeted(lines []string) (d directives, ok bool) {
	if lines == nil {
		return d, false
	}
	dictionary, err := httpsfv.UnmarshalDictionary(lines)
	if err != nil || len(dictionary.Names()) == 0 {
		return d, false
	}
	for _, name := range dictionary.Names() {
		member, _ := dictionary.Get(name)
		item, _ := member.(httpsfv.Item)
		switch flag, duration := d.field(name); {
		case flag != nil:
			set, isBoolean := item.Value.(bool)
			*flag = set || !isBoolean
		case duration != nil:
			n, isInteger := item.Value.(int64)
			if !isInteger {
				return directives{}, false
			}
			*duration = seconds{time.Duration(max(0, min(n, maxSeconds))) * time.Second, true}
		}
	}
	return d, true
}
