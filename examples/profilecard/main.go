// Command profilecard writes an SVG card and an HTML report about a public GitHub profile.
// It needs no server and no token. Its caching is in cache.go. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/larder-cache/larder"
)

// scanVersion is in every key. Raise it when github.go finds something else in the same answers.
const scanVersion = 1

type options struct {
	login, api     string
	cacheFile, out string
	version        int
	limits         limits
	refresh        bool
}

func main() {
	log.SetFlags(0)
	o := options{version: scanVersion}
	flag.StringVar(&o.api, "github", "", "the API's address, such as https://api.github.com (default: a stand-in)")
	flag.StringVar(&o.cacheFile, "cache", ".cache/profilecard.db", "the cache's file")
	flag.StringVar(&o.out, "out", "dist/profilecard", "the directory for card.svg and report.html")
	flag.IntVar(&o.limits.Repositories, "max-repos", 6, "the most repositories to scan")
	flag.IntVar(&o.limits.Files, "max-files", 2000, "the most files to look at in each")
	flag.BoolVar(&o.refresh, "refresh", false, "ask GitHub again, as far as the limits allow")
	outage := flag.Bool("outage", false, "make the stand-in fail")
	flag.Usage = func() {
		log.Print("usage: profilecard [flags] LOGIN")
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	o.login, o.api = flag.Arg(0), strings.TrimSuffix(o.api, "/")

	upstream := http.DefaultTransport
	if o.api == "" { // delete this block with standin.go
		upstream, o.api = newStandIn(*outage), standInAPI
	}
	found, err := run(context.Background(), o, upstream)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("profile: %s", found.profile.Summary())
	for i, each := range found.details {
		log.Printf("%q: %s", found.profile.Value.Repositories[i].Name, each.Summary())
	}
	log.Printf("wrote card.svg and report.html in %s", o.out)
}

func run(ctx context.Context, o options, upstream http.RoundTripper) (findings, error) {
	if err := o.check(); err != nil {
		return findings{}, err
	}
	o.login = strings.ToLower(o.login) // as GitHub ignores case, so do the keys
	found, err := scan(ctx, o, upstream)
	switch {
	case errors.Is(err, larder.ErrNotFound):
		// The card is replaced all the same, or a closed account's would stay published.
		err = fmt.Errorf("GitHub has no public profile called %s", o.login)
	case err != nil:
		return found, err
	}
	return found, errors.Join(err, write(o.out, newPage(o.login, found)))
}

var validLogin = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,38}$`)

func (o options) check() error {
	switch {
	case !validLogin.MatchString(o.login):
		return fmt.Errorf("%q is not a GitHub login", o.login)
	case !strings.HasPrefix(o.api, "https://") && !strings.HasPrefix(o.api, "http://"):
		return errors.New("--github must be an address such as https://api.github.com")
	case o.limits.Repositories < 1 || o.limits.Repositories > 50:
		return errors.New("--max-repos must be from 1 to 50: each costs one of the hour's 60 calls")
	case o.limits.Files < 1:
		return errors.New("--max-files must be at least 1")
	}
	return nil
}
