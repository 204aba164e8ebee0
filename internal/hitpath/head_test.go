package hitpath

import (
	"bytes"
	"testing"

	"golang.org/x/net/http/httpguts"
)

func TestEveryByteOfAValueIsChecked(t *testing.T) {
	for length := 3; length <= 25; length++ {
		for at := 1; at < length-1; at++ {
			for c := range 256 {
				value := bytes.Repeat([]byte{"a ~"[length%3]}, length)
				value[0], value[at], value[length-1] = 'a', byte(c), 'z'
				if _, _, ok := parseField(append([]byte("Name: "), value...)); ok != httpguts.ValidHeaderFieldValue(string(value)) {
					t.Fatalf("that %q is valid should be %v", value, !ok)
				}
			}
		}
	}
}
