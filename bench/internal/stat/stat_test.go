package stat

import (
	"slices"
	"testing"
)

func TestMedian(t *testing.T) {
	for _, tc := range []struct {
		values []float64
		want   float64
	}{
		{[]float64{7}, 7},
		{[]float64{4, 1}, 2.5},
		{[]float64{1000, 1, 2}, 2},
		{[]float64{9, 1, 5, 3}, 4},
	} {
		values := slices.Clone(tc.values)
		if got := Median(values); got != tc.want {
			t.Errorf("Median(%v) = %v, want %v", tc.values, got, tc.want)
		}
		if !slices.Equal(values, tc.values) {
			t.Errorf("median reordered %v", tc.values)
		}
	}
}
