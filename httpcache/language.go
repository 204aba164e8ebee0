package httpcache

import (
	"fmt"
	"hash/maphash"
	"strings"
	"sync/atomic"

	"golang.org/x/text/language"
)

// languages reduces Accept-Language to one of those that an origin supports.
type languages struct {
	names   []string
	matcher language.Matcher
	// recent spares a hit the matching, which allocates. Browsers send few different values.
	recent [1024]atomic.Pointer[languageChoice]
	seed   maphash.Seed
}

type languageChoice struct{ asked, chosen string }

// maxLanguageHeader is several times what browsers send. What follows is ranked lowest, and ignored.
const maxLanguageHeader = 256

// newLanguages returns nil for an empty list.
func newLanguages(names []string) (l *languages, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	l, tags := &languages{seed: maphash.MakeSeed()}, make([]language.Tag, len(names))
	for i, name := range names {
		if tags[i], err = language.Parse(name); err != nil || strings.Contains(name, "_") {
			return nil, fmt.Errorf("languages has %q, which is not a language such as en or pt-BR", name)
		}
		l.names = append(l.names, name)
	}
	l.matcher = language.NewMatcher(tags)
	return l, nil
}

func (l *languages) choose(lines []string) string {
	asked := strings.Join(lines, ",")
	if len(asked) > maxLanguageHeader {
		asked = asked[:max(0, strings.LastIndexByte(asked[:maxLanguageHeader], ','))]
	}
	slot := &l.recent[maphash.String(l.seed, asked)%uint64(len(l.recent))]
	choice := slot.Load()
	if choice == nil || choice.asked != asked {
		choice = &languageChoice{asked: strings.Clone(asked)}
		choice.chosen = l.match(choice.asked)
		slot.Store(choice)
	}
	return choice.chosen
}

// match takes the client's first language that is supported. The matcher, given them all at
// once, would prefer an exact match of a later one to another region's form of the first.
func (l *languages) match(asked string) string {
	var readable []string
	for member := range split(asked, ",") {
		if _, _, err := language.ParseAcceptLanguage(member); err == nil {
			readable = append(readable, member)
		}
	}
	wanted, _, _ := language.ParseAcceptLanguage(strings.Join(readable, ","))
	for _, tag := range wanted {
		_, i, confidence := l.matcher.Match(tag)
		// The matcher also offers what speakers of one language often know, as English for Hindi.
		if supported := language.Make(l.names[i]); confidence != language.No && (sameBase(tag, supported) || confidence == language.Exact) {
			return l.names[i]
		}
	}
	if _, i, confidence := l.matcher.Match(wanted...); confidence != language.No {
		return l.names[i]
	}
	return l.names[0]
}

func sameBase(a, b language.Tag) bool {
	baseA, _ := a.Base()
	baseB, _ := b.Base()
	return baseA == baseB
}
