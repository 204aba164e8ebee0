package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"
)

// values is an origin that answers at once.
type values[V any] struct {
	description string
	of          func(key string) V
	// belongs reports whether a value is the key's, and whole.
	belongs func(value V, key string) bool
	// loads counts the calls of load.
	loads atomic.Int64
}

func (v *values[V]) load(key string) V {
	v.loads.Add(1)
	return v.of(key)
}

// Keys are all of one length, so that values are too.
func keyOf(n int) string { return fmt.Sprintf("product:%09d", n) }

func texts(size int) *values[string] {
	rest := prose(size - len(keyOf(0)) - len(`""`))
	return &values[string]{
		description: fmt.Sprintf("strings of %d bytes", size),
		of:          func(key string) string { return key + rest },
		belongs: func(value, key string) bool {
			return len(value) == len(key)+len(rest) && strings.HasPrefix(value, key)
		},
	}
}

// A product is what a shop's API might return. The smallest has only the first four fields.
type product struct {
	ID          string            `json:"id"`
	Price       float64           `json:"price"`
	InStock     bool              `json:"in_stock"`
	Description string            `json:"description"`
	Name        string            `json:"name,omitempty"`
	UpdatedAt   time.Time         `json:"updated_at,omitzero"`
	Categories  []string          `json:"categories,omitempty"`
	Attributes  map[string]string `json:"attributes,omitempty"`
	Variants    []variant         `json:"variants,omitempty"`
}

type variant struct {
	SKU   string  `json:"sku"`
	Title string  `json:"title"`
	Price float64 `json:"price"`
	Stock int     `json:"stock"`
	Image string  `json:"image"`
}

// products are about two thirds fields and one third description.
func products(size int) *values[product] {
	p := product{ID: keyOf(0), Price: 129.95, InStock: true}
	if size >= 500 {
		p.Name, p.UpdatedAt = "Waxed cotton field jacket", time.Date(2026, 3, 1, 12, 30, 0, 0, time.UTC)
		p.Categories = []string{"clothing", "outerwear", "new"}
		p.Attributes = map[string]string{"brand": "Northfield", "material": "cotton", "fit": "regular"}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for length := jsonLength(p); size >= 500 && length < size*6/10; {
		v := variant{
			SKU: fmt.Sprintf("NF-%06d", random.IntN(1e6)), Title: fmt.Sprint("Olive, size ", 30+random.IntN(20)),
			Price: float64(random.IntN(20000)) / 100, Stock: random.IntN(500),
			Image: fmt.Sprintf("https://cdn.example.com/i/%016x.jpg", random.Uint64()),
		}
		p.Variants, length = append(p.Variants, v), length+jsonLength(v)+len(",")
	}
	p.Description = prose(size - jsonLength(p))
	return &values[product]{
		description: fmt.Sprintf("structs of %d bytes as JSON", jsonLength(p)),
		of: func(key string) product {
			own := p
			own.ID = key
			return own
		},
		belongs: func(value product, key string) bool {
			return value.ID == key && len(value.Description) == len(p.Description) && len(value.Variants) == len(p.Variants)
		},
	}
}

func jsonLength(value any) int {
	data, _ := json.Marshal(value) // it is given only the types above
	return len(data)
}

// prose draws made-up words from a vocabulary. One repeated letter would flatter the caches that compress.
func prose(length int) string {
	random := rand.New(rand.NewPCG(3, 4))
	words := make([][]byte, 2000)
	for i := range words {
		for range 2 + random.IntN(8) {
			words[i] = append(words[i], byte('a'+random.IntN(26)))
		}
	}
	zipf := rand.NewZipf(random, 1.1, 2, uint64(len(words)-1))
	var text []byte
	for len(text) < length {
		text = append(append(text, words[zipf.Uint64()]...), ' ')
	}
	return string(text[:length])
}
