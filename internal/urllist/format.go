package urllist

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSize is twice what the sitemap protocol allows one file, after decompression.
const maxSize = 100 << 20

// An entry is the text of one URL in a document.
type entry struct {
	text string
	line int
	// sitemap is set if it is an index's, and so names another document.
	sitemap bool
}

// scan goes by content, since servers and file names say little that is true of a sitemap's format.
func scan(name string, r io.Reader, found func(entry) error) error {
	raw := bufio.NewReader(r)
	r = raw
	if magic, _ := raw.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if r, err = gzip.NewReader(raw); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	r = http.MaxBytesReader(nil, io.NopCloser(r), maxSize)
	text := bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	format := scanList
	// The transformer repeats an error that this swallows.
	if start, _ := text.Peek(text.Size()); bytes.HasPrefix(bytes.TrimLeftFunc(start, isPadding), []byte("<")) {
		format = scanSitemap
	}
	line, err := format(text, found)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return fmt.Errorf("%s: it is larger than %d MiB, uncompressed: split it", name, maxSize>>20)
	}
	if err != nil {
		return fmt.Errorf("%s:%d: %w", name, line, err)
	}
	return nil
}

// scanList returns the line at which it stopped.
func scanList(r io.Reader, found func(entry) error) (line int, err error) {
	lines := bufio.NewScanner(r)
	for line = 1; lines.Scan() && lines.Err() == nil; line++ { // the last line before an error is cut short
		// A carriage return by itself ends a line too, in what spreadsheets save on a Mac.
		for text := range strings.SplitSeq(lines.Text(), "\r") {
			if text = strings.TrimFunc(text, isPadding); text == "" || text[0] == '#' {
				continue
			}
			if err := found(entry{text: text, line: line}); err != nil {
				return line, err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return line, errLongURL
	}
	return line, lines.Err()
}

// scanSitemap returns the line at which it stopped.
func scanSitemap(r io.Reader, found func(entry) error) (line int, err error) {
	decoder := xml.NewDecoder(r)
	// UTF-16 has been decoded by now. The protocol demands UTF-8, and the decoder reports bytes that are not.
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	var root xml.Name
	for {
		token, err := decoder.Token()
		line, _ = decoder.InputPos()
		switch {
		case errors.Is(err, io.EOF) && root.Local == "":
			return line, errors.New("it is XML without <urlset> or <sitemapindex>")
		case errors.Is(err, io.EOF):
			return line, nil
		case err != nil:
			return line, describeXML(err)
		}
		switch token := token.(type) {
		case xml.Directive:
			if strings.HasPrefix(strings.ToLower(string(token)), "doctype html") {
				return line, errHTML
			}
		case xml.StartElement:
			if root.Local == "" {
				root = token.Name
				err = checkRoot(root.Local)
			} else {
				var e entry
				if e, err = readEntry(decoder, token, root); err == nil && e.line != 0 {
					line, err = e.line, found(e)
				}
			}
		}
		if err != nil {
			if _, malformed := errors.AsType[*xml.SyntaxError](err); malformed {
				line, _ = decoder.InputPos()
			}
			return line, describeXML(err)
		}
	}
}

var errHTML = errors.New("it is an HTML page, not a sitemap or a URL list: give a single page with --url, or look for the sitemap in robots.txt")

func checkRoot(name string) error {
	switch strings.ToLower(name) {
	case "urlset", "sitemapindex":
		return nil
	case "html", "head", "body":
		return errHTML
	}
	return fmt.Errorf("it is not a sitemap: its root is <%.40s>, not <urlset> or <sitemapindex>", name)
}

// readEntry consumes a child of the root. It returns the zero entry for one that belongs to an extension.
func readEntry(decoder *xml.Decoder, start xml.StartElement, root xml.Name) (entry, error) {
	if start.Name.Space != root.Space {
		return entry{}, decoder.Skip()
	}
	line, _ := decoder.InputPos()
	var element struct {
		Locs []struct {
			XMLName xml.Name
			Text    string `xml:",chardata"`
		} `xml:"loc"`
	}
	if err := decoder.DecodeElement(&element, &start); err != nil {
		return entry{}, err
	}
	for _, loc := range element.Locs {
		if loc.XMLName.Space == root.Space { // images and videos have a loc too
			return entry{text: loc.Text, line: line, sitemap: strings.EqualFold(root.Local, "sitemapindex")}, nil
		}
	}
	return entry{}, fmt.Errorf("a <%.40s> has no <loc>", start.Name.Local)
}

func describeXML(err error) error {
	syntax, ok := errors.AsType[*xml.SyntaxError](err)
	switch {
	case !ok:
		return err
	case strings.Contains(syntax.Msg, "character entity"): // the message quotes a part of the query
		return errors.New("the XML is malformed: write & as &amp;")
	default:
		return errors.New("the XML is malformed: " + syntax.Msg)
	}
}
