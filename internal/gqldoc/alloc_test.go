//go:build !race

package gqldoc

import "testing"

func TestParamsDoNotAllocate(t *testing.T) {
	body, dst := requestOf(10_000), make([]byte, 0, 512)
	allocs := testing.AllocsPerRun(100, func() {
		p, err := ParseParams(body)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := AppendCanonical(dst, p.Variables); err != nil {
			t.Fatal(err)
		}
	})
	equal(t, "allocations", allocs, 0)
}

func TestReadAllocatesOnceAnEntity(t *testing.T) {
	o, body := manyEntities(t, 1000)
	allocs := testing.AllocsPerRun(10, func() {
		if a, err := o.Read(body); err != nil || len(a.Entities) != 1000 {
			t.Fatal(len(a.Entities), err)
		}
	})
	if allocs > 1100 {
		t.Errorf("%v allocations", allocs)
	}
}
