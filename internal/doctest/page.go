// Package doctest reads the samples and links of the README, the manual and the examples' READMEs.
// Its tests check them, but for command lines, which cmd/larder gives to its own parser.
//
// A block's fence says how it is checked, and a fence that is not listed here is an error:
//
//	go           type-checked; a fragment's free names are in testdata/preludes
//	yaml         read and checked as the gateway's file, and held to its schema
//	yaml KIND    another program's, as in "yaml prometheus": only parsed
//	json         parsed
//	sh, console  each larder command is parsed, and not run
//
// Blocks of text, sql, vcl, nginx, html, ini, graphql and http are not checked.
package doctest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A Page is a Markdown file.
type Page struct {
	Name   string // from the repository's root, with slashes
	Blocks []Block
	Prose  []string // its lines, of which those of blocks are empty
}

// A Block is a fenced sample, or an indented line that runs larder.
type Block struct {
	Page  string
	Line  int    // of its text's first line
	Fence string // all that follows the opening backticks
	Text  string
}

// Place is where the block is, in the form that editors follow.
func (b Block) Place() string { return fmt.Sprintf("%s:%d", b.Page, b.Line) }

// Pages reads every page of the repository at root.
func Pages(root string) (pages []Page, err error) {
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "docs/*.md", "examples/*/README.md"} {
		names, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			text, err := os.ReadFile(name)
			if err != nil {
				return nil, err
			}
			relative, err := filepath.Rel(root, name)
			if err != nil {
				return nil, err
			}
			page, err := Parse(filepath.ToSlash(relative), string(text))
			if err != nil {
				return nil, err
			}
			pages = append(pages, page)
		}
	}
	return pages, nil
}

var (
	// A fence may be inside a list or a quotation.
	openingFence    = regexp.MustCompile("^([ \t>]*)(```+|~~~+)([^`]*)$")
	indentedCommand = regexp.MustCompile(`^ {4,}(\w+=\S* +)*(larder|go run \./cmd/larder) [a-z-]`)
)

// Parse divides a page's text into blocks and prose.
func Parse(name, text string) (Page, error) {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	page := Page{Name: name, Prose: make([]string, len(lines))}
	for i := 0; i < len(lines); i++ {
		opening := openingFence.FindStringSubmatch(lines[i])
		if opening == nil {
			if indentedCommand.MatchString(lines[i]) {
				page.Blocks = append(page.Blocks, Block{name, i + 1, "sh", lines[i] + "\n"})
			} else {
				page.Prose[i] = lines[i]
			}
			continue
		}
		margin, closing := opening[1], opening[2]
		block := Block{Page: name, Line: i + 2, Fence: strings.TrimSpace(opening[3])}
		for i++; i < len(lines) && strings.TrimSpace(strings.TrimPrefix(lines[i], margin)) != closing; i++ {
			block.Text += strings.TrimPrefix(lines[i], margin) + "\n"
		}
		if i == len(lines) {
			return page, fmt.Errorf("%s: the block is not closed", block.Place())
		}
		page.Blocks = append(page.Blocks, block)
	}
	return page, nil
}
