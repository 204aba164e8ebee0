package demo

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
)

//go:embed schema.graphql
var schemaText string

// Lazily, since every command of the binary would pay for it.
var schema = sync.OnceValue(func() *ast.Schema { return gqlparser.MustLoadSchema(&ast.Source{Input: schemaText}) })

// graphQL runs a query. It has no introspection, and ignores directives.
func (s *shop) graphQL(w http.ResponseWriter, r *http.Request) {
	fail := func(errs ...*gqlerror.Error) { reply(w, http.StatusBadRequest, object{"errors": errs}) }
	var request struct {
		Query, OperationName string
		Variables            object
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		fail(gqlerror.Errorf("the body is not a GraphQL request: %v", err))
		return
	}
	document, errs := gqlparser.LoadQueryWithRules(schema(), request.Query, nil)
	if len(errs) > 0 {
		fail(errs...)
		return
	}
	operation := document.Operations.ForName(request.OperationName)
	if operation == nil {
		fail(gqlerror.Errorf("the document has no such operation"))
		return
	}
	reply(w, http.StatusOK, object{"data": pick(object{
		"store":       object{"name": "The Corner Shop", "currency": "EUR"},
		"bestsellers": []object{s.product(1), s.product(2), s.product(3)},
		"product": func(arguments object) any {
			if id, ok := productID(fmt.Sprint(arguments["id"])); ok {
				return s.product(id)
			}
			return nil
		},
	}, operation.SelectionSet, request.Variables)})
}

// pick returns the part of a value that is selected. A function stands for a field with arguments.
func pick(value any, selected ast.SelectionSet, variables object) any {
	switch value := value.(type) {
	case []object:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = pick(item, selected, variables)
		}
		return list
	case object:
		answer := object{}
		for alias, fields := range collect(selected, map[string][]*ast.Field{}, map[string]bool{}) {
			first, child := fields[0], value[fields[0].Name]
			if first.Name == "__typename" {
				child = first.ObjectDefinition.Name
			} else if resolve, ok := child.(func(object) any); ok {
				child = resolve(first.ArgumentMap(variables))
			}
			var merged ast.SelectionSet
			for _, field := range fields {
				merged = append(merged, field.SelectionSet...)
			}
			answer[alias] = pick(child, merged, variables)
		}
		return answer
	}
	return value
}

// collect gathers fields by alias. The schema has only object types, so every valid fragment applies.
func collect(selected ast.SelectionSet, fields map[string][]*ast.Field, spread map[string]bool) map[string][]*ast.Field {
	for _, selection := range selected {
		switch selection := selection.(type) {
		case *ast.Field:
			fields[selection.Alias] = append(fields[selection.Alias], selection)
		case *ast.InlineFragment:
			collect(selection.SelectionSet, fields, spread)
		case *ast.FragmentSpread:
			if !spread[selection.Name] {
				spread[selection.Name] = true
				collect(selection.Definition.SelectionSet, fields, spread)
			}
		}
	}
	return fields
}
