package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/url"
)

//go:embed schema.graphql
var schema string

// An api is an upstream. Its client may cache, and nothing here needs to know.
type api struct {
	client *http.Client
	url    string
}

// call must be given the context of the page's request, through which the page learns what it is made of.
func (a api) call(ctx context.Context, method, path string, body []byte, into any) error {
	request, err := http.NewRequestWithContext(ctx, method, a.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", request.URL.Host, response.Status)
	}
	return json.UnmarshalRead(response.Body, into, json.MatchCaseInsensitiveNames(true))
}

type variables map[string]string

// graphql returns the root field that a document has named "result".
func (a api) graphql[T any](ctx context.Context, document string, v variables) (result T, err error) {
	body, err := json.Marshal(map[string]any{"query": document, "variables": v})
	if err != nil {
		return result, err
	}
	var answer struct {
		Data   struct{ Result T }
		Errors []struct{ Message string }
	}
	if err = a.call(ctx, http.MethodPost, "", body, &answer); err == nil && len(answer.Errors) > 0 {
		err = fmt.Errorf("the commerce API: %s", answer.Errors[0].Message)
	}
	return answer.Data.Result, err
}

// The documents of the commerce API.
const (
	productsQuery = `query($language: String!) { result: products(language: $language) { id title price } }`
	productQuery  = `query($id: ID!, $language: String!) { result: product(id: $id, language: $language) { id title description price } }`
	cartQuery     = `query($token: String!, $language: String!) { result: cart(token: $token, language: $language) { name products { title } } }`
	addToCart     = `mutation($token: String!, $value: ID!) { result: addToCart(token: $token, product: $value) { token } }`
	setName       = `mutation($token: String!, $value: String!) { result: setName(token: $token, name: $value) { token } }`
)

type product struct{ ID, Title, Description, Price string }

type cart struct {
	Token, Name string
	Products    []product
}

type review struct {
	Stars int
	Text  string
}

func (a api) reviewsOf(ctx context.Context, product string) (reviews []review, err error) {
	err = a.call(ctx, http.MethodGet, "?product="+url.QueryEscape(product), nil, &reviews)
	for i := range reviews {
		reviews[i].Stars = min(max(reviews[i].Stars, 0), 5) // a page draws as many as the third party says
	}
	return reviews, err
}
