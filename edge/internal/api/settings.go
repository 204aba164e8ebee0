package api

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// No error here quotes a value, which by mistake may be a secret.

var identifier = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)

// ID trims a setting that names something, and checks that it stays one segment of a URL.
func ID(name string, value *string) error {
	switch *value = strings.TrimSpace(*value); {
	case *value == "":
		return fmt.Errorf("%s is missing", name)
	case !identifier.MatchString(*value):
		return fmt.Errorf("%s must be an id of letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}

// Token trims a secret, which often comes with its file's last newline, and checks that a header can hold it.
func Token(value *string) error {
	switch *value = strings.TrimSpace(*value); {
	case *value == "":
		return errors.New("token is missing")
	case strings.ContainsFunc(*value, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New(`token must be visible ASCII without spaces; leave out any "Bearer"`)
	}
	return nil
}

// Word checks a setting that is a method or the name of a header, unless it is empty.
func Word(name, value string) error {
	if value != "" && !httpguts.ValidHeaderFieldName(value) {
		return fmt.Errorf("%s must be one word, without spaces or a colon", name)
	}
	return nil
}

// URL parses a setting that is a server's address.
func URL(name, value string) (*url.URL, error) {
	value = strings.TrimSpace(value)
	u, err := url.Parse(value)
	switch {
	case value == "":
		return nil, fmt.Errorf("%s is missing", name)
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return nil, fmt.Errorf("%s must be http:// or https:// and a host", name)
	case u.User != nil || strings.ContainsAny(value, "?#"):
		return nil, fmt.Errorf("%s must have no user, query or fragment", name)
	}
	return u, nil
}

// Endpoint checks the address of an API that is sent credentials, and takes the slash off its end.
// An empty one becomes the usual one.
func Endpoint(value *string, usual string) error {
	if strings.TrimSpace(*value) == "" {
		*value = usual
		return nil
	}
	u, err := URL("endpoint", *value)
	if err != nil {
		return err
	}
	if u.Scheme == "http" && !IsLoopback(u) {
		return errors.New("endpoint must be https:// unless it is on loopback, because it is sent credentials")
	}
	*value = strings.TrimSuffix(u.String(), "/")
	return nil
}

// IsLoopback reports whether a URL means a different server on each machine.
func IsLoopback(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return strings.EqualFold(u.Hostname(), "localhost") || (err == nil && address.IsLoopback())
}

// Check returns the errors that are not nil, each on a line that names the vendor, or nil if there is none.
func Check(vendor string, errs ...error) error {
	var found []error
	for _, err := range errs {
		if err != nil {
			found = append(found, fmt.Errorf("%s: %w", vendor, err))
		}
	}
	return errors.Join(found...)
}
