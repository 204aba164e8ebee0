package httpcache

import (
	"net"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// showsVisitor reports whether a page that is shared only by default has in it the address, the software or the
// last URL of the visitor that it was made for. Its handler had to be shown those: it might have set a policy.
func (x *exchange) showsVisitor(o *object) bool {
	text := x.form(nil, o, identity)
	if !o.recodable && o.contentEncoding != "" || text == nil && len(o.body.original) > 0 {
		return true // it cannot be told
	}
	address, _, _ := net.SplitHostPort(x.RemoteAddr)
	marks := []string{address, x.UserAgent()}
	for name, lines := range x.Header {
		if roles[name] == roleAmbient && name != "Referer" && !strings.HasPrefix(name, "Sec-") {
			marks = slices.AppendSeq(marks, members(lines))
		}
	}
	// A URL may be escaped in any way, so its words are looked for: those that could be an id or a token.
	if referer, err := url.Parse(x.Referer()); err == nil {
		marks = append(marks, referer.RawQuery)
		marks = append(marks, strings.FieldsFunc(referer.Path+"?"+referer.RawQuery, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) })...)
	}
	const shortest, most = 6, 64
	own := x.Host + x.target()
	marks = slices.DeleteFunc(marks, func(mark string) bool {
		return len(mark) < shortest || !strings.ContainsAny(mark, "0123456789=") || strings.Contains(own, mark)
	})
	return len(marks) > most || slices.ContainsFunc(marks, func(mark string) bool {
		return strings.Contains(borrow(text), mark) || strings.Contains(o.fields, mark)
	})
}
