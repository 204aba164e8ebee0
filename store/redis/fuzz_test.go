package redis

import (
	"net"
	"net/url"
	"strings"
	"testing"
)

// A password that was escaped arrives whole. One that was not shows in no error, and in no address, which errors name.
func FuzzParseURL(f *testing.F) {
	f.Add("a/b?c#d", "localhost:6380/2?addr=[::1]&max_marks=1000")
	f.Add("1?x=%", "localhost?master_set=main")
	const secret = "hunter2"
	f.Fuzz(func(t *testing.T, password, rest string) {
		if strings.Contains(rest, secret) || strings.Contains(rest, "@") || strings.Contains(rest, "%") {
			return
		}
		password = secret + password + secret
		if got, err := parseURL("redis://" + url.UserPassword("", password).String() + "@" + rest); err == nil {
			for _, address := range got.client.InitAddress {
				if _, _, err := net.SplitHostPort(address); err != nil || got.client.Password != password {
					t.Fatalf("%q at %q is read as %q at %q: %v", password, rest, got.client.Password, address, err)
				}
			}
		}
		got, err := parseURL("redis://:" + password + "@" + rest)
		if (err != nil && strings.Contains(err.Error(), secret)) || strings.Contains(strings.Join(got.client.InitAddress, " "), secret) {
			t.Fatalf("%q at %q shows in %q, %v", password, rest, got.client.InitAddress, err)
		}
	})
}
