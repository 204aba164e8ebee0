package shop

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/99designs/gqlgen/graphql"
)

type (
	queries       struct{ *stock }
	mutations     struct{ *stock }
	subscriptions struct{ *stock }
	productFields struct{ *stock }
	makerFields   struct{ *stock }
)

func (s *stock) Query() QueryResolver               { return queries{s} }
func (s *stock) Mutation() MutationResolver         { return mutations{s} }
func (s *stock) Subscription() SubscriptionResolver { return subscriptions{s} }
func (s *stock) Product() ProductResolver           { return productFields{s} }
func (s *stock) Maker() MakerResolver               { return makerFields{s} }

func (q queries) Node(_ context.Context, id string) (Node, error) {
	if p := q.find(id); p != nil {
		return p, nil
	}
	if id == acme.ID {
		return acme, nil
	}
	return nil, nil
}

func (q queries) Product(_ context.Context, id string) (*Product, error) { return q.find(id), nil }

func (q queries) Products(_ context.Context, first int) (*ProductConnection, error) {
	products, _ := q.read()
	connection := &ProductConnection{TotalCount: len(products)}
	for _, p := range products[:min(first, len(products))] {
		connection.Edges = append(connection.Edges, &ProductEdge{Cursor: p.ID, Node: p})
	}
	return connection, nil
}

func (q queries) Search(_ context.Context, text string) (found []Found, _ error) {
	products, _ := q.read()
	for _, p := range products {
		if strings.Contains(p.Name, text) {
			found = append(found, p)
		}
	}
	if strings.Contains(acme.Name, text) {
		found = append(found, acme)
	}
	return found, nil
}

func (m mutations) Rename(_ context.Context, id, name string) (renamed *Product, _ error) {
	m.write(func(products []*Product) []*Product {
		if i := index(products, id); i >= 0 {
			renamed = &Product{ID: id, Name: name, Price: products[i].Price}
			products[i] = renamed
		}
		return products
	})
	return renamed, nil
}

func (m mutations) RenameFromFile(ctx context.Context, id string, file graphql.Upload) (*Product, error) {
	name, err := io.ReadAll(file.File)
	if err != nil {
		return nil, err
	}
	return m.Rename(ctx, id, string(name))
}

func (m mutations) CreateProduct(_ context.Context, name string) (*Product, error) {
	created := &Product{ID: strings.ToLower(name), Name: name, Price: 1}
	m.write(func(products []*Product) []*Product { return append(products, created) })
	return created, nil
}

func (m mutations) DeleteProduct(_ context.Context, id string) (found bool, _ error) {
	m.write(func(products []*Product) []*Product {
		found = index(products, id) >= 0
		return slices.DeleteFunc(products, func(p *Product) bool { return p.ID == id })
	})
	return found, nil
}

func (s subscriptions) Watch(ctx context.Context, id string) (<-chan *Product, error) {
	events := make(chan *Product, 2)
	go func() {
		defer close(events)
		if p := s.find(id); p != nil {
			events <- p
			events <- s.renamed(ctx, id, p.Name)
		}
	}()
	return events, nil
}

func (productFields) Maker(context.Context, *Product) (*Maker, error) { return acme, nil }

func (f productFields) NameAfter(ctx context.Context, p *Product, name string) (*string, error) {
	if p = f.renamed(ctx, p.ID, name); p != nil {
		return &p.Name, nil
	}
	return nil, nil
}

func (f makerFields) Products(context.Context, *Maker) ([]*Product, error) {
	products, _ := f.read()
	return products, nil
}
