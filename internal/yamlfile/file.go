// Package yamlfile reads a configuration file into typed settings. It expands
// variables in values, and collects every problem with its line. No message quotes
// what may be a secret: the line says where to look.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const maxSize = 1 << 20

// A File is a file that is being read.
type File struct {
	// Root is nil if the file could not be parsed.
	Root *Value
	// Problems grows as values are read.
	Problems Problems

	name string
}

// Read parses a file of one YAML document.
func Read(name string) *File {
	f := &File{name: name}
	content, err := readBounded(name)
	if err != nil {
		f.fail(0, err.Error())
		return f
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	var root *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			f.fail(1, "the file is empty: it has no settings")
			return f
		case errors.Is(err, io.EOF):
			f.Root = f.build(root)
			return f
		case err != nil:
			f.fail(explain(err, content))
			return f
		case isNull(document.Content[0]): // as after a closing ---
		case root != nil:
			f.fail(document.Line, "a second document begins here; remove the --- and keep all settings in one")
			return f
		default:
			root = document.Content[0]
		}
	}
}

func readBounded(name string) (content []byte, err error) {
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, maxSize+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("the file cannot be read: %w", failure.Err)
	}
	if len(content) > maxSize {
		return nil, errors.New("the file is larger than 1 MiB")
	}
	return content, err
}

func (f *File) fail(line int, text string) {
	f.Problems = append(f.Problems, Problem{File: f.name, Line: line, Text: text})
}

// explain adds the usual cause to the parser's account of a syntax error.
func explain(err error, content []byte) (line int, text string) {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return 0, err.Error()
	}
	line, text = failure.Mark.Line, failure.Message
	// A key without a real space after its colon runs on, so the parser may stop a line later.
	lines := strings.Split(string(content), "\n")
	pasted := slices.IndexFunc(lines, func(text string) bool { return strings.Contains(text, ":\u00a0") }) + 1
	switch context := failure.ContextMsg; {
	case failure.Stage == yaml.ReaderStage:
		return 1 + bytes.Count(content[:min(failure.Mark.Index, len(content))], []byte("\n")), text + "; save the file as UTF-8"
	case pasted > 0 && (pasted == line || pasted == line-1):
		return pasted, "a no-break space follows the colon, as in text copied from a web page; type a plain one"
	case strings.HasPrefix(text, "unknown anchor"): // its name may be a password that starts with *
		return line, "this alias has no anchor before it; put a value that starts with * in quotes"
	case strings.Contains(text, "tab character"):
		return line, "a tab is used to indent; YAML needs spaces"
	case strings.Contains(text, "cannot start any token"):
		return line, "a tab is used to indent, where YAML needs spaces, or a value that starts with @, % or ` needs quotes"
	case strings.Contains(context, "flow"):
		return failure.ContextMark.Line, text + `; close each { and [, and inside them put a value with braces in quotes, as in "/products/{id}" or "${NAME}"`
	case strings.Contains(context, "quoted scalar"):
		return failure.ContextMark.Line, text + " in the quoted value that starts here"
	case strings.Contains(context, "simple key"):
		return failure.ContextMark.Line, text + `; write "key: value", with a space after the colon`
	case strings.HasPrefix(text, "mapping values are not allowed"):
		return line, text + `; check the indentation and the line above, and put a value that holds ": " in quotes`
	case strings.Contains(context, "block"):
		return line, text + "; check the indentation, and put a value that starts with { or [ in quotes"
	}
	return line, text
}
