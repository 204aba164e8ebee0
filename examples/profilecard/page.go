package main

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/larder-cache/larder"
)

// A page is what both templates show.
type page struct {
	Profile      profile
	Stars        int
	Repositories []row
	// Label is STALE, PARTIAL, UNAVAILABLE or empty, and Notice says why.
	Label, Notice string
	// AsOf is when the oldest part was loaded. It is zero for the fallback.
	AsOf time.Time
}

type row struct {
	repository
	Details larder.Result[details]
}

func newPage(login string, found findings) page {
	if found.profile.Status == larder.Fallback || found.profile.Err != nil {
		cause := cmp.Or(found.profile.Err, found.profile.Cause)
		return page{Profile: profile{Login: login}, Label: "UNAVAILABLE", Notice: reason(cause)}
	}
	p := page{Profile: found.profile.Value, AsOf: found.profile.LoadedAt}
	stale, missing := found.profile.Cause, 0
	for i, each := range found.details {
		p.Repositories = append(p.Repositories, row{p.Profile.Repositories[i], each})
		p.Stars += p.Profile.Repositories[i].Stars
		if stale = cmp.Or(stale, each.Cause); each.Err != nil {
			missing++
		} else if each.LoadedAt.Before(p.AsOf) {
			p.AsOf = each.LoadedAt
		}
	}
	var notices []string
	if missing > 0 {
		p.Label, notices = "PARTIAL", []string{fmt.Sprintf("%d of %d not scanned", missing, len(found.details))}
	}
	if stale != nil { // one stale part makes a stale card
		p.Label, notices = "STALE", append(notices, reason(stale))
	}
	p.Notice = strings.Join(notices, "; ")
	return p
}

// reason keeps an error's own text, which can hold addresses, off a page that is published.
func reason(cause error) string {
	switch {
	case errors.Is(cause, larder.ErrRateLimited):
		return "GitHub's rate limit was reached"
	case errors.Is(cause, larder.ErrNotFound):
		return "there is no such profile"
	}
	return "GitHub could not be read"
}

//go:embed card.svg.tmpl report.html.tmpl
var sources embed.FS

// html/template escapes every value, in the SVG too.
var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"text": text,
	"date": func(t time.Time) string { return t.UTC().Format("2 Jan 2006 15:04 UTC") },
	"rowY": func(i int) int { return 142 + 22*i },
}).ParseFS(sources, "*.tmpl"))

// text makes a stranger's string one line of limited length. It removes what escaping leaves:
// characters that XML forbids, with which no browser would show the card, and those that reverse text.
func text(most int, s string) string {
	s = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Noncharacter_Code_Point) {
			return ' '
		}
		return r
	}, s)
	runes := []rune(strings.Join(strings.Fields(s), " "))
	if len(runes) > most {
		runes = append(runes[:most-1], '…')
	}
	return string(runes)
}

func write(dir string, p page) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range []string{"card.svg", "report.html"} {
		var content bytes.Buffer
		if err := templates.ExecuteTemplate(&content, name+".tmpl", p); err != nil {
			return err
		}
		// Renamed into place, so that a web server never sends half a file.
		draft := filepath.Join(dir, fmt.Sprintf(".%s.%d", name, os.Getpid()))
		if err := os.WriteFile(draft, content.Bytes(), 0o644); err != nil {
			return err
		}
		if err := os.Rename(draft, filepath.Join(dir, name)); err != nil {
			return errors.Join(err, os.Remove(draft))
		}
	}
	return nil
}
