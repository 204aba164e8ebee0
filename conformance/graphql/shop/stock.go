package shop

import (
	"context"
	"slices"
	"sync"
)

// A stock is the shop's data.
type stock struct {
	mu sync.Mutex
	// products is replaced on each change, and changed is then closed and replaced too.
	products []*Product
	changed  chan struct{}
}

var acme = &Maker{ID: "acme", Name: "Acme"}

func newStock() *stock {
	return &stock{products: []*Product{{ID: "1", Name: "Tea", Price: 3}, {ID: "2", Name: "Jam", Price: 5}}, changed: make(chan struct{})}
}

func (s *stock) read() ([]*Product, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.products, s.changed
}

func (s *stock) write(change func([]*Product) []*Product) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.products = change(slices.Clone(s.products))
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *stock) find(id string) *Product {
	products, _ := s.read()
	if i := index(products, id); i >= 0 {
		return products[i]
	}
	return nil
}

func index(products []*Product, id string) int {
	return slices.IndexFunc(products, func(p *Product) bool { return p.ID == id })
}

// renamed waits until a product has another name. It returns nil if the product is gone, or the client.
func (s *stock) renamed(ctx context.Context, id, name string) *Product {
	for {
		_, changed := s.read()
		if p := s.find(id); p == nil || p.Name != name {
			return p
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}
