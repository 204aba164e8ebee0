package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/larder-cache/larder"
)

type storeConfig struct {
	Name     string `json:"name"`
	Currency string `json:"currency"`
}

type product struct {
	ID    int    `json:"id"`
	Name  string `json:"name"`
	Price int    `json:"price"`
}

type customer struct {
	Country string `json:"country"`
}

type cartLine struct {
	Product  product `json:"product"`
	Quantity int     `json:"quantity"`
}

// backend is a client of the REST API.
type backend struct {
	url    string
	client *http.Client
}

func (b *backend) storeConfig(ctx context.Context, _ struct{}) (storeConfig, error) {
	return b.call[storeConfig](ctx, http.MethodGet, "/store", "")
}

func (b *backend) product(ctx context.Context, id int) (product, error) {
	return b.call[product](ctx, http.MethodGet, fmt.Sprint("/products/", id), "")
}

func (b *backend) customer(ctx context.Context, token larder.Secret) (customer, error) {
	return b.call[customer](ctx, http.MethodGet, "/customer", token)
}

func (b *backend) addToCart(ctx context.Context, token larder.Secret, id int) (cartLine, error) {
	return b.call[cartLine](ctx, http.MethodPost, fmt.Sprint("/cart/", id), token)
}

func (b *backend) call[T any](ctx context.Context, method, path string, token larder.Secret) (value T, err error) {
	request, err := http.NewRequestWithContext(ctx, method, b.url+path, nil)
	if err != nil {
		return value, err
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+string(token))
	}
	response, err := b.client.Do(request)
	if err != nil {
		return value, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return value, statusError(response.StatusCode)
	}
	err = json.NewDecoder(response.Body).Decode(&value)
	return value, err
}

// A statusError has the method by which Larder knows not found (404), denied (401) and a rate limit (429).
type statusError int

func (e statusError) StatusCode() int { return int(e) }
func (e statusError) Error() string   { return fmt.Sprint("the backend answered ", int(e)) }
