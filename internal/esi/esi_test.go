package esi_test

import (
	"fmt"
	"html"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/esi"
)

var documents = map[string]string{
	`a <b> < <!-- c -->`:        `a <b> < <!-- c -->`,
	`a<esi:include src="/x"/>b`: `a[/x]b`,
	"<esi:include\r\n alt = '/y' src='/x>' onerror='continue' ttl=\"1\" ></esi:include>": `[/x> or /y, optional]`,
	`<esi:include src="/x?a&amp;b&copy=1">b`:                                             `[/x?a&b&copy=1]b`,
	`a<esi:remove><esi:include src="/x"/></esi:remove>b`:                                 `ab`,
	`a<esi:comment text="x"/>b`:                                                          `ab`,
	`a<!--esi <p><esi:include src="/x"/></p>-->b`:                                        `a <p>[/x]</p>b`,
	`<!--esi-->a<!--esito-->`:                                                            `a<!--esito-->`,
	`<!-- <esi:include src="/x"/> --><esi:include src="/y"/>`:                            `<!-- <esi:include src="/x"/> -->[/y]`,
	`<!--><esi:include src="/x"/>`:                                                       `<!-->[/x]`,
	`<!-- <!-- <esi:include src="/x"/>`:                                                  `<!-- <!-- [/x]`,
	`<!--esi <!-- <esi:include src="/x"/> -->`:                                           ` <!-- <esi:include src="/x"/> `,
	`<esi:include/>`:                               `line 1: <esi:include> has no src`,
	`<esi:include src=/x/>`:                        `line 1: <esi:include> must end with "/>", and have attributes such as src="/path"`,
	"\n\n<esi:include src=\"/x/>":                  `line 3: <esi:include> has a quote that is not closed`,
	`<esi:include src="/x"`:                        `line 1: <esi:include> must end with "/>", and have attributes such as src="/path"`,
	`<esi:vars>$(HTTP_COOKIE)</esi:vars>`:          `line 1: <esi:vars> is not supported`,
	`<!--esi a`:                                    `line 1: <!--esi has no -->`,
	strings.Repeat(`<esi:include src="/x"/>`, 257): `line 1: the document has more than 256 includes`,
	strings.Repeat(`a<esi:comment/>`, 20000):       `line 1: the document has more than 16384 ESI elements`,
}

func describe(document string) string {
	nodes, _, err := esi.Parse([]byte(document))
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, node := range nodes {
		switch text.Write(node.Text); {
		case node.Optional:
			fmt.Fprintf(&text, "[%s or %s, optional]", node.Src, node.Alt)
		case node.Src != "":
			fmt.Fprintf(&text, "[%s]", node.Src)
		}
	}
	return text.String()
}

func TestParse(t *testing.T) {
	for document, want := range documents {
		if got := describe(document); got != want {
			t.Errorf("%.80q gives %q, want %q", document, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for document := range documents {
		f.Add(document[:min(len(document), 200)])
	}
	f.Fuzz(func(t *testing.T, document string) {
		nodes, marked, _ := esi.Parse([]byte(document))
		rest := document
		for _, node := range nodes {
			var found bool
			if _, rest, found = strings.Cut(rest, string(node.Text)); !found {
				t.Fatalf("%q is not in the document, or is out of order", node.Text)
			}
		}
		if !marked && (len(nodes) != 1 || rest != "") {
			t.Fatalf("a document without ESI became %v", nodes)
		}
	})
}

// FuzzWrittenDocument reads back a document whose meaning is known, since it is put together here.
func FuzzWrittenDocument(f *testing.F) {
	f.Add("<p>a < b</p>", `/x?a=1&amp;b="<'>`, "secret <esi:vars>", []byte{0, 1, 2, 3, 4, 5, 0})
	f.Fuzz(func(t *testing.T, text, src, hidden string, plan []byte) {
		if strings.Contains(text, "<!") || strings.Contains(text, "<esi:") || strings.Contains(hidden, "</esi:remove>") {
			return
		}
		text, src = "("+text+")", "/"+src+"/"
		include, comment := `<esi:include src="`+html.EscapeString(src)+`"`, "<!-- "+strings.ReplaceAll(hidden, "-", "")+" -->"
		parts := [][2]string{
			{text, text},
			{include + "/>", "[" + src + "]"},
			{include + " onerror='continue'\nalt = '" + html.EscapeString(text) + "'></esi:include>", "[" + src + " or " + text + ", optional]"},
			{"<esi:remove>" + hidden + "</esi:remove>", ""},
			{"<!--esi " + include + "/>-->", " [" + src + "]"},
			{comment, comment},
		}
		var document, want string
		for _, choice := range plan[:min(len(plan), 32)] {
			part := parts[int(choice)%len(parts)]
			document, want = document+part[0], want+part[1]
		}
		if got := describe(document); got != want {
			t.Fatalf("%q gives %q, want %q", document, got, want)
		}
	})
}
