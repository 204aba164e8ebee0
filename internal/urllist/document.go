package urllist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/keys"
)

// A document is a list or a sitemap, and the way to get it.
type document struct {
	name  string // for messages
	id    string
	above []string // the ids of the indexes that lead to it
	open  func(context.Context) (io.ReadCloser, error)

	// What the user named decides where an index's children may be looked for:
	// in the folder of a file, or on the server of a URL.
	folder string
	server *server
}

type server struct {
	scheme, host string
	user         *url.Userinfo
}

func idOf(a Address) string { return "//" + a.Host + a.Target }

// named returns the document that an argument names.
func (r *reader) named(source string) (*document, error) {
	if source == "-" {
		return &document{name: "stdin", id: source, open: func(context.Context) (io.ReadCloser, error) {
			return io.NopCloser(r.Stdin), nil
		}}, nil
	}
	if !strings.Contains(source, "://") {
		d := &document{name: keys.Redact(source), id: filepath.Clean(source), folder: filepath.Dir(source)}
		d.open = func(context.Context) (io.ReadCloser, error) { return regular(os.Open(source)) }
		r.opened[d.id] = true
		return d, nil
	}
	var user *url.Userinfo
	if u, err := url.Parse(source); err == nil && u.User != nil {
		user, u.User = u.User, nil
		source = u.String()
	}
	a, err := Parse(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keys.Redact(source), err)
	}
	return (&server{a.Scheme, a.Host, user}).document(a), nil
}

// locate never leads to a host that only a sitemap names.
func (r *reader) locate(index *document, a Address) *document {
	if s := index.server; s != nil && (a.Host == s.host || a.Host == "") {
		return s.document(a)
	}
	if d := r.beside(index.folder, a); d != nil {
		return d
	}
	return &document{name: a.String(), id: idOf(a), server: index.server, open: func(ctx context.Context) (io.ReadCloser, error) {
		body, err := bodyOf(r.Gateway(ctx, a))
		if err != nil {
			return nil, fmt.Errorf("asked of the gateway: %w", err)
		}
		return body, nil
	}}
}

// beside returns the file under a local index's folder that has a sitemap's path or name, or nil.
func (r *reader) beside(folder string, a Address) *document {
	if folder == "" || a.Path() != a.Target {
		return nil
	}
	whole, _ := url.PathUnescape(a.Target[1:])
	for _, name := range []string{whole, path.Base(whole)} {
		id := filepath.Join(folder, name)
		// One file cannot be both /en/sitemap.xml and /de/sitemap.xml.
		if name != whole && r.opened[id] {
			continue
		}
		if file, err := regular(os.OpenInRoot(folder, name)); err == nil {
			file.Close()
			return &document{name: id, id: id, folder: folder, open: func(context.Context) (io.ReadCloser, error) {
				return regular(os.OpenInRoot(folder, name))
			}}
		}
	}
	return nil
}

func regular(file *os.File, err error) (io.ReadCloser, error) {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%w (an argument is a list or a sitemap; give a single page with --url)", failure.Err)
	}
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.IsDir() {
		file.Close()
		return nil, errors.New("it is a folder, not a list or a sitemap")
	}
	return file, nil
}

// direct follows no redirect, which could lead to a host that the user did not name.
var direct = &http.Client{
	Timeout:       5 * time.Minute,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// document keeps the scheme that the user gave, so that an index cannot have a password sent in the clear.
func (s *server) document(a Address) *document {
	a.Scheme, a.Host = s.scheme, s.host
	return &document{name: a.String(), id: idOf(a), server: s, open: func(ctx context.Context) (io.ReadCloser, error) {
		u, err := url.Parse(a.Scheme + "://" + a.Host + a.Target)
		if err != nil {
			return bodyOf(nil, err)
		}
		u.User = s.user
		request := &http.Request{Method: http.MethodGet, URL: u, Header: http.Header{"User-Agent": {"larder"}}}
		return bodyOf(direct.Do(request.WithContext(ctx)))
	}}
}

func bodyOf(response *http.Response, err error) (io.ReadCloser, error) {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err // without the URL
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, errors.New(DescribeStatus(response))
	}
	return response.Body, nil
}

// DescribeStatus gives a response's status and, without its secrets, where a redirect leads.
func DescribeStatus(response *http.Response) string {
	text := strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", http.StatusText(response.StatusCode)))
	if location := response.Header.Get("Location"); location != "" && response.StatusCode/100 == 3 {
		location, _, _ = strings.Cut(location, "#")
		text += " to " + keys.Redact(escape(location, `"`))
	}
	return text
}
