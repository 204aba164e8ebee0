package pgclient_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/pgclient"
)

// A password that was escaped arrives whole. One that was not shows in no error, and in nothing that errors name.
func FuzzParseURL(f *testing.F) {
	for _, password := range []string{"", "@a", "/b?c=", "#", "%zz", "`: port"} {
		f.Add(password)
	}
	const secret, rest = "hunter2", "@localhost/shop?sslmode=disable&schema=cache&pgbouncer=true"
	f.Fuzz(func(t *testing.T, password string) {
		password = secret + password + secret
		config, own, err := pgclient.ParseURL("postgres://" + url.UserPassword("app", password).String() + rest)
		if !strings.Contains(password, "\x00") && (err != nil || config.ConnConfig.Password != password || own["schema"] != "cache") {
			t.Fatalf("%q does not arrive: %v", password, err)
		}
		config, own, err = pgclient.ParseURL("postgres://app:" + password + rest)
		shown := fmt.Sprint(own, err)
		if err == nil {
			shown += fmt.Sprint(config.ConnConfig.Host, config.ConnConfig.User, config.ConnConfig.Database, config.ConnConfig.RuntimeParams)
		}
		if strings.Contains(shown, secret) {
			t.Fatalf("%q shows in %q", password, shown)
		}
	})
}
