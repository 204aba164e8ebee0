package duration_test

import (
	"math/big"
	"regexp"
	"testing"
	"time"

	"github.com/larder-cache/larder/internal/duration"
)

var daysOrSeconds = regexp.MustCompile(`^([0-9]+\.?[0-9]*|\.[0-9]+)(?:(d)((?:[0-9.].*)?))?$`)

func FuzzParse(f *testing.F) {
	for _, text := range []string{"90", "0.5", "7d", "1.1d12h", "-5m", "1d-1h", "1.2.3d", "106752d"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := duration.Parse(text)
		match := daysOrSeconds.FindStringSubmatch(text)
		if match == nil {
			if want, refused := time.ParseDuration(text); got != want || (err == nil) != (refused == nil) {
				t.Fatalf("%q is %v, %v; want %v, %v", text, got, err, want, refused)
			}
			return
		}
		unit := time.Second
		if match[2] != "" {
			unit = 24 * time.Hour
		}
		number, _, _ := big.ParseFloat(match[1], 10, 100, big.ToNearestEven)
		rest, refused := time.ParseDuration("0s" + match[3])
		want, _ := number.Mul(number, big.NewFloat(float64(unit))).Float64()
		want += float64(rest)
		if off := float64(got) - want; (err == nil && (refused != nil || max(off, -off) > 2+want/1e14)) || (err != nil && refused == nil && want < 9e18) {
			t.Fatalf("%q is %v, %v; want %.0f ns", text, got, err, want)
		}
	})
}
