package larder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/duration"
)

// A directive is one field of a Policy and its name in text. One of the pointers is set.
type directive struct {
	name, field string

	flag     *bool
	duration *time.Duration
	fraction *float64
}

func (p *Policy) directives() [11]directive {
	return [...]directive{
		{name: "private", field: "Private", flag: &p.Private},
		{name: "no-store", field: "NoStore", flag: &p.NoStore},
		{name: "max-age", field: "MaxAge", duration: &p.MaxAge},
		{name: "stale-while-revalidate", field: "StaleWhileRevalidate", duration: &p.StaleWhileRevalidate},
		{name: "stale-if-error", field: "StaleIfError", duration: &p.StaleIfError},
		{name: "not-found-max-age", field: "NotFoundMaxAge", duration: &p.NotFoundMaxAge},
		{name: "soft-timeout", field: "SoftTimeout", duration: &p.SoftTimeout},
		{name: "min-age", field: "MinAge", duration: &p.MinAge},
		{name: "jitter", field: "Jitter", fraction: &p.Jitter},
		{name: "refresh-ahead", field: "RefreshAhead", fraction: &p.RefreshAhead},
		{name: "adaptive-max-age", field: "AdaptiveMaxAge", duration: &p.AdaptiveMaxAge},
	}
}

func (d directive) isSet() bool {
	return (d.flag != nil && *d.flag) || (d.duration != nil && *d.duration != 0) || (d.fraction != nil && *d.fraction != 0)
}

// String returns the policy in the form that UnmarshalText reads.
func (p Policy) String() string {
	var parts []string
	for _, d := range p.directives() {
		switch {
		case !d.isSet():
		case d.flag != nil:
			parts = append(parts, d.name)
		case d.duration != nil:
			parts = append(parts, d.name+"="+d.duration.String())
		default:
			parts = append(parts, d.name+"="+strconv.FormatFloat(*d.fraction, 'g', -1, 64))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "short")
}

// MarshalText implements encoding.TextMarshaler.
func (p Policy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads "short", "long" or a list in the style of Cache-Control,
// such as "max-age=5m, stale-if-error=24h, jitter=10%". Each directive is a field's
// name, in any case and with or without hyphens or underscores. A duration may start
// with days, as in 7d, and is in seconds if it has no unit.
func (p *Policy) UnmarshalText(text []byte) error {
	parsed, err := parsePolicy(strings.ToLower(strings.TrimSpace(string(text))))
	if err == nil {
		err = parsed.Check()
	}
	if err != nil {
		return fmt.Errorf("larder: policy %q: %w", text, err)
	}
	*p = parsed
	return nil
}

// UnmarshalJSON reads a string as UnmarshalText does, or an object of directives
// such as {"max_age": "5m", "private": true}.
func (p *Policy) UnmarshalJSON(data []byte) error {
	return p.UnmarshalYAML(func(into any) error { return json.Unmarshal(data, into) })
}

// UnmarshalYAML is UnmarshalJSON for the common YAML packages, which would otherwise
// fill in the fields whose names they recognise and drop the rest.
func (p *Policy) UnmarshalYAML(unmarshal func(any) error) error {
	var text string
	if unmarshal(&text) == nil {
		return p.UnmarshalText([]byte(text))
	}
	var directives map[string]any
	if err := unmarshal(&directives); err != nil {
		return fmt.Errorf(`larder: a policy is text such as "max-age=5m", or a map of directives: %w`, err)
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(directives)) {
		switch value := directives[name].(type) {
		case bool:
			if value {
				parts = append(parts, name)
			}
		case float64:
			parts = append(parts, name+"="+strconv.FormatFloat(value, 'f', -1, 64))
		default:
			parts = append(parts, fmt.Sprint(name, "=", value))
		}
	}
	return p.UnmarshalText([]byte(strings.Join(parts, ", ")))
}

func parsePolicy(text string) (p Policy, err error) {
	switch text {
	case "short":
		return Short, nil
	case "long":
		return Long, nil
	}
	directives, given := p.directives(), map[string]bool{}
	bare, public := strings.NewReplacer("-", "", "_", "").Replace, false
	for part := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(part, "=")
		i := slices.IndexFunc(directives[:], func(d directive) bool { return bare(d.name) == bare(strings.TrimSpace(name)) })
		switch part = strings.TrimSpace(part); {
		case part == "":
			continue
		case part == "public": // the default, but habit from Cache-Control
			public = true
			continue
		case i < 0:
			return p, fmt.Errorf("%q is not a directive such as max-age=5m", part)
		case given[directives[i].name]:
			return p, errors.New(directives[i].name + " is given twice")
		}
		given[directives[i].name] = true
		if err := directives[i].parse(strings.Trim(strings.TrimSpace(value), `"`)); err != nil {
			return p, err
		}
	}
	switch {
	case len(given) == 0:
		return p, errors.New("it is empty")
	case public && p.Private:
		return p, errors.New("public contradicts private")
	case !p.hasWindows() && (given["max-age"] || given["stale-while-revalidate"] || given["stale-if-error"]) && !p.NoStore:
		// As a Policy it would be Short, which is not what was written.
		return p, errors.New("it allows no time at all; write no-store to cache nothing")
	}
	return p, nil
}

func (d directive) parse(value string) (err error) {
	switch {
	case d.flag != nil:
		if *d.flag = true; value != "" {
			return errors.New(d.name + " takes no value")
		}
	case d.duration != nil:
		if *d.duration, err = duration.Parse(value); err != nil {
			return fmt.Errorf("%s=%s is not a duration such as %s", d.name, value, duration.Examples)
		}
	default:
		number, percent := strings.CutSuffix(value, "%")
		if *d.fraction, err = strconv.ParseFloat(strings.TrimSpace(number), 64); err != nil {
			return fmt.Errorf("%s=%s is not a fraction such as 0.1 or 10%%", d.name, value)
		}
		if percent {
			*d.fraction /= 100
		}
	}
	return nil
}
