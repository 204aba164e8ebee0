package doctest_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/doctest"
)

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]*)[^)]*\)|^\[[^]]+\]: +(\S+)`)
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	notInAnchor = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
)

// anchors returns those that GitHub gives a page's headings.
func anchors(page doctest.Page) (all []string) {
	seen := map[string]int{}
	for _, line := range page.Prose {
		if found := heading.FindStringSubmatch(line); found != nil {
			anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-")
			if seen[anchor]++; seen[anchor] > 1 {
				anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
			}
			all = append(all, anchor)
		}
	}
	return all
}

func brokenLinks(from doctest.Page, pages []doctest.Page) (broken []string) {
	for i, line := range from.Prose {
		for _, found := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			if target := found[1] + found[2]; !strings.Contains(target, "://") && !resolves(target, from, pages) {
				broken = append(broken, fmt.Sprintf("%s:%d: %s", from.Name, i+1, target))
			}
		}
	}
	return broken
}

func resolves(target string, from doctest.Page, pages []doctest.Page) bool {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if file == "" {
		return slices.Contains(anchors(from), anchor)
	}
	file = path.Join(path.Dir(from.Name), file)
	if !hasAnchor {
		_, err := os.Stat(filepath.Join(root, file))
		return err == nil
	}
	return slices.ContainsFunc(pages, func(to doctest.Page) bool { return to.Name == file && slices.Contains(anchors(to), anchor) })
}

func TestEveryLinkResolves(t *testing.T) {
	all := pages(t)
	for _, page := range all {
		for _, broken := range brokenLinks(page, all) {
			t.Errorf("%s leads nowhere", broken)
		}
	}
}

func TestBrokenLinksFail(t *testing.T) {
	page, err := doctest.Parse("docs/new.md", strings.Join([]string{
		"# The `Go` way, [again](http.md)", "## Twice", "## Twice", "```sh", "# Comment [a](nowhere)", "```",
		"[a](#the-go-way-again) [b](#twice-1) [c](../README.md#promises) [d](../examples) [e](https://example.com) `f[g](h)`",
		"[a](#comment) [b](gone.md) [c](../README.md#gone) ![d](gone.png)", "[e]: gone.go",
	}, "\n"))
	must(t, err)
	got := strings.ReplaceAll(strings.Join(brokenLinks(page, pages(t)), " "), "docs/new.md:", "")
	if want := "8: #comment 8: gone.md 8: ../README.md#gone 8: gone.png 9: gone.go"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestREADMELinksEveryPage(t *testing.T) {
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	must(t, err)
	for _, page := range pages(t) {
		if target := strings.TrimSuffix(page.Name, "/README.md"); page.Name != "README.md" && !strings.Contains(string(readme), "]("+target) {
			t.Errorf("the README has no link to %s", target)
		}
	}
}

func TestCodeNamesOnlyPagesThatExist(t *testing.T) {
	mention := regexp.MustCompile(`docs/[a-z-]+\.md`)
	files := os.DirFS(root)
	must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "node_modules" || name == "internal/doctest" || name != "." && name[0] == '.'):
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains([]string{".go", ".lua", ".yaml"}, path.Ext(name)) && path.Dir(name) != "scripts":
			return nil
		}
		code, err := fs.ReadFile(files, name)
		for _, page := range mention.FindAllString(string(code), -1) {
			if _, err := fs.Stat(files, page); err != nil {
				t.Errorf("%s names %s, which does not exist", name, page)
			}
		}
		return err
	}))
}
