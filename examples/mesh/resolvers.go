package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/gqlerror"

	"github.com/larder-cache/larder"
)

// shop has the resolvers.
type shop struct {
	backend  *backend
	config   *larder.Query[struct{}, storeConfig]
	product  *larder.Query[int, product]
	customer *larder.Query[larder.Secret, customer]
}

// resolve gives a root field's value, or an error that is fit for a shopper to see.
func (s *shop) resolve(r *http.Request, field string, args map[string]any) (any, *gqlerror.Error) {
	value, err := s.value(r, field, args)
	switch {
	case err == nil:
		return value, nil
	case errors.Is(err, larder.ErrNotFound):
		return nil, nil
	case errors.Is(err, larder.ErrRateLimited) || errors.Is(err, statusError(http.StatusTooManyRequests)):
		return nil, coded("THROTTLED", "the shop is busy; try again shortly")
	case errors.Is(err, larder.ErrNoUser) || errors.Is(err, statusError(http.StatusUnauthorized)):
		return nil, coded("UNAUTHENTICATED", "sign in first")
	}
	slog.Error("a resolver failed", "field", field, "error", err)
	return nil, coded("INTERNAL_SERVER_ERROR", "the shop cannot answer that now")
}

func coded(code, message string) *gqlerror.Error {
	return &gqlerror.Error{Message: message, Extensions: map[string]any{"code": code}}
}

func (s *shop) value(r *http.Request, field string, args map[string]any) (any, error) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	ctx := larder.WithUser(r.Context(), token)
	switch field {
	case "storeConfig":
		config, err := s.config.Get(ctx, struct{}{})
		return config.Value, err
	case "customer":
		customer, err := s.customer.Get(ctx, larder.Secret(token))
		return customer.Value, err
	case "product":
		return s.find(r, args["id"])
	case "addToCart":
		if token == "" {
			return nil, larder.ErrNoUser
		}
		product, err := s.find(r, args["productId"])
		if err != nil {
			return nil, err
		}
		line, err := s.backend.addToCart(ctx, larder.Secret(token), product.ID)
		line.Product = product
		return line, err
	}
	return nil, fmt.Errorf("%s has no resolver", field)
}

func (s *shop) find(r *http.Request, id any) (product, error) {
	number, err := strconv.Atoi(fmt.Sprint(id))
	if err != nil {
		return product{}, larder.ErrNotFound
	}
	result, err := s.product.Get(r.Context(), number)
	return result.Value, err
}
