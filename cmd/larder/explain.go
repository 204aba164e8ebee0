package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/larder-cache/larder/admin"
)

type explainCommand struct {
	URL     string   `arg:"" help:"The URL as visitors ask for it, or a path."`
	Request string   `short:"X" env:"-" placeholder:"METHOD" help:"The method. The default is GET, or POST with --data."`
	Header  []string `short:"H" env:"-" sep:"none" placeholder:"'NAME: VALUE'" help:"A header, or @FILE for one on each line. Repeatable."`
	Data    string   `short:"d" env:"-" placeholder:"BODY" help:"The body, or @FILE, or @- for standard input. It is JSON unless a header says otherwise."`

	adminFlags `embed:""`
}

// maxExplained is as much as the admin API takes.
const maxExplained = 4 << 20

func (c *explainCommand) Run(parsed *kong.Context) error {
	if isGiven(parsed, "store") || c.Admin == "off" {
		return usagef("only a running gateway or application can explain; give the address of its admin API as --admin")
	}
	body, err := orFile("--data", c.Data)
	if err != nil {
		return err
	}
	headers, err := c.headers()
	if err != nil {
		return err
	}
	if _, typed := headers["Content-Type"]; body != "" && !typed {
		headers["Content-Type"] = "application/json"
	}
	// As curl does, so that this explains what curl has just been given.
	if accept, given := headers["Accept"]; !given {
		headers["Accept"] = "*/*"
	} else if accept == "" {
		delete(headers, "Accept")
	}
	var answer admin.Explanation
	question := map[string]any{"url": c.URL, "method": c.Request, "headers": headers, "body": body}
	if err := c.within(func(ctx context.Context) error { return c.post(ctx, "explain", question, &answer) }); err != nil {
		return err
	}
	return c.print(answer, render(&answer))
}

// headers quotes none in an error, since any may be a credential.
func (c *explainCommand) headers() (map[string]string, error) {
	headers := map[string]string{}
	for i, given := range c.Header {
		text, err := orFile("--header", given)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(text) {
			name, value, ok := strings.Cut(line, ":")
			if strings.TrimSpace(line) == "" {
				continue
			} else if !ok {
				return nil, usagef("--header number %d has no colon; write it as 'Name: value'", i+1)
			}
			name, value = http.CanonicalHeaderKey(name), strings.TrimSpace(value)
			if earlier, repeated := headers[name]; repeated && name == "Cookie" {
				value = earlier + "; " + value
			} else if repeated {
				value = earlier + ", " + value
			}
			headers[name] = value
		}
	}
	return headers, nil
}

// orFile returns a flag's value or, for @FILE, what that holds.
func orFile(flag, value string) (string, error) {
	if name, isFile := strings.CutPrefix(value, "@"); isFile {
		file := os.Stdin
		if name != "-" {
			var err error
			if file, err = os.Open(name); err != nil {
				return "", fmt.Errorf("%s: %w", flag, err)
			}
			defer file.Close()
		}
		text, err := io.ReadAll(io.LimitReader(file, maxExplained+1))
		if err != nil {
			return "", fmt.Errorf("%s: %w", flag, err)
		}
		value = string(text)
	}
	switch {
	case len(value) > maxExplained:
		return "", fmt.Errorf("%s is larger than 4 MiB", flag)
	case !utf8.ValidString(value):
		return "", fmt.Errorf("%s is not UTF-8 text", flag) // JSON would carry other bytes than these
	}
	return value, nil
}

func render(e *admin.Explanation) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n%s\n", printable(strings.TrimSpace(e.Status+" "+e.Reason)), printable(e.Why))
	if e.Fix != "" {
		fmt.Fprintf(&text, "Fix: %s\n", printable(e.Fix))
	}
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, section := range e.Sections {
		fmt.Fprintf(w, "\n%s\n", printable(section.Title))
		for _, fact := range section.Facts {
			fmt.Fprintf(w, "  %s\t%s\n", printable(fact.Label), printable(fact.Value))
		}
	}
	_ = w.Flush() // a Builder does not fail
	return strings.TrimSuffix(text.String(), "\n")
}

// printable keeps a tag or a visitor's cookie name from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) }) {
		return strconv.Quote(text)
	}
	return text
}
