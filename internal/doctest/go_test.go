package doctest_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/larder-cache/larder/internal/doctest"
)

// importable is the packages that a sample may use. A fragment needs no import for them.
var importable = []string{
	".", "./admin", "./budget", "./edge/...", "./graphql", "./httpcache", "./outbox", "./store/...", "./telemetry", "./webhook",
	"context", "database/sql", "errors", "fmt", "io", "log", "log/slog", "net/http", "net/url", "os", "strings", "time",
	"github.com/google/go-github/v93/github", "github.com/prometheus/client_golang/prometheus",
	"go.opentelemetry.io/otel", "golang.org/x/oauth2",
}

// A library is the importable packages, compiled.
type library struct {
	types.Importer
	files *token.FileSet
	paths map[string]string // by the package's name
}

var compiled = sync.OnceValues(func() (*library, error) {
	list := exec.Command("go", append([]string{"list", "-export", "-f", "{{.Name}}\t{{.ImportPath}}\t{{.Export}}"}, importable...)...)
	list.Dir, list.Stderr = root, os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	l, exports := &library{files: token.NewFileSet(), paths: map[string]string{}}, map[string]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		if !strings.Contains(fields[1], "/internal/") {
			l.paths[fields[0]], exports[fields[1]] = fields[1], fields[2]
		}
	}
	l.Importer = importer.ForCompiler(l.files, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, errors.New("add it to importable")
		}
		return os.Open(exports[path])
	})
	return l, nil
})

// checkGo holds a whole file to all that the compiler does. A fragment, of declarations or
// of statements, may leave variables unused.
func checkGo(t *testing.T, b doctest.Block) error {
	if quotesItsExample(t, b) {
		return nil
	}
	l, err := compiled()
	must(t, err)
	source := fmt.Sprintf("\n//line %s:1\n%s", b.Place(), b.Text)
	if _, err := parser.ParseFile(l.files, "", source, parser.PackageClauseOnly); err == nil {
		return l.typeCheck(false, source)
	}
	if _, err := parser.ParseFile(l.files, "", "package sample"+source, 0); err != nil {
		// The result has a name so that both "return" and "return err" will do.
		source = "\nfunc _() (_ error) {" + source + "return\n}"
	}
	return l.typeCheck(true, append(preludes(t, b.Page), source)...)
}

func (l *library) typeCheck(fragments bool, sources ...string) error {
	var files []*ast.File
	for _, source := range sources {
		if fragments {
			source = "package sample;" + l.importsFor(source) + source
		}
		file, err := parser.ParseFile(l.files, "", source, 0)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	var errs []error
	config := types.Config{Importer: l, Error: func(err error) {
		if !fragments || !strings.Contains(err.Error(), "and not used") {
			errs = append(errs, err)
		}
	}}
	_, _ = config.Check("sample", l.files, files, nil) // Error has had each of them
	return errors.Join(errs...)
}

// importsFor may import too much, which a fragment is allowed.
func (l *library) importsFor(fragment string) (imports string) {
	for name, path := range l.paths {
		if strings.Contains(fragment, name+".") && !strings.Contains(fragment, `"`+path+`"`) {
			imports += fmt.Sprintf("import %q;", path)
		}
	}
	return imports
}

// preludes returns the declarations that every page's fragments may use, and those of this page:
// docs-http.txt for docs/http.md.
func preludes(t *testing.T, page string) (sources []string) {
	for _, name := range []string{"all", strings.ReplaceAll(strings.TrimSuffix(page, ".md"), "/", "-")} {
		name = "testdata/preludes/" + name + ".txt"
		if text, err := os.ReadFile(name); !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
			sources = append(sources, fmt.Sprintf("\n//line %s:1:1\n%s", name, text))
		}
	}
	return sources
}

// quotesItsExample reports whether the block is a piece of the program beside it, which is compiled anyway.
func quotesItsExample(t *testing.T, b doctest.Block) bool {
	if !strings.HasPrefix(b.Page, "examples/") {
		return false
	}
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	names, err := filepath.Glob(filepath.Join(root, path.Dir(b.Page), "*.go"))
	must(t, err)
	return slices.ContainsFunc(names, func(name string) bool {
		code, err := os.ReadFile(name)
		must(t, err)
		return strings.Contains(squeeze(string(code)), squeeze(b.Text))
	})
}
