package redisstore

import (
	"fmt"
	"reflect"
	"testing"

	"github.com/larder-cache/larder/store"
)

func FuzzParseUpdate(f *testing.F) {
	f.Add("ffffffffffffffff 1 3 3 2 hA1 2 0 1500 s0 3 1 0")
	f.Add("1 0 0 0 0 x1 1 0 0")
	f.Add("1 0 1 1 0 h1 1 0 9300000000000000")
	f.Fuzz(func(t *testing.T, text string) {
		update, err := parseUpdate(text)
		if err != nil {
			if !reflect.DeepEqual(update, store.Update{}) {
				t.Fatalf("%q is refused, but gives %+v", text, update)
			}
			return
		}
		written := fmt.Sprintf("%x %d %d %d %d", update.Epoch, update.From, update.Through, update.Head, update.Acknowledged)
		for _, mark := range update.Marks {
			member := appendMembers(nil, map[bool]byte{false: hard, true: soft}[mark.Soft], []store.Tag{mark.Tag})[0]
			written += fmt.Sprintf(" %s %d %d %d", member, mark.Position, mark.Earlier, mark.Age.Microseconds())
		}
		if again, err := parseUpdate(written); err != nil || !reflect.DeepEqual(again, update) {
			t.Fatalf("%q is read as %q, which comes back as %+v, %v", text, written, again, err)
		}
	})
}
