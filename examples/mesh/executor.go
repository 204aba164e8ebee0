package main

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/validator"
)

//go:embed schema.graphql
var schemaText string

var schema = gqlparser.MustLoadSchema(&ast.Source{Name: "schema.graphql", Input: schemaText})

// An executor is just enough of a GraphQL server for this schema: it has no lists, abstract types or introspection, and
// only root fields have resolvers. Any other server, such as gqlgen's, can take its place.
type executor func(r *http.Request, field string, args map[string]any) (any, *gqlerror.Error)

type answer struct {
	Data   json.RawMessage `json:"data,omitempty"`
	Errors gqlerror.List   `json:"errors,omitempty"`
}

func (resolve executor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	var a answer
	if op, errs := readOperation(r); errs != nil {
		w.WriteHeader(http.StatusBadRequest)
		a.Errors = errs
	} else {
		a.Data = op.object(op.SelectionSet, func(f *ast.Field) json.RawMessage {
			value, err := resolve(r, f.Name, f.ArgumentMap(op.variables))
			if err != nil {
				err.Path = ast.Path{ast.PathName(f.Alias)}
				a.Errors = append(a.Errors, err)
			}
			text, _ := json.Marshal(value) // plain structs
			return text
		})
	}
	_ = json.NewEncoder(w).Encode(a) // fails only if the client has left
}

type operation struct {
	*ast.OperationDefinition
	variables map[string]any
}

func readOperation(r *http.Request) (op operation, _ gqlerror.List) {
	var request struct {
		Query, OperationName string
		Variables            map[string]any
	}
	var err error
	if url := r.URL.Query(); r.Method == http.MethodPost {
		err = decode(r.Body, &request)
	} else {
		request.Query, request.OperationName = url.Get("query"), url.Get("operationName")
		err = decode(strings.NewReader(cmp.Or(url.Get("variables"), "{}")), &request.Variables)
	}
	if err != nil {
		return op, gqlerror.List{gqlerror.Errorf("the request's JSON cannot be read: %v", err)}
	}
	document, errs := gqlparser.LoadQueryWithRules(schema, request.Query, nil)
	if errs != nil {
		return op, errs
	}
	if op.OperationDefinition = document.Operations.ForName(request.OperationName); op.OperationDefinition == nil {
		return op, gqlerror.List{gqlerror.Errorf("operationName names none of the document's operations")}
	}
	if op.Operation != ast.Query && r.Method != http.MethodPost {
		return op, gqlerror.List{gqlerror.Errorf("a mutation must be sent with POST")}
	}
	if op.variables, err = validator.VariableValues(schema, op.OperationDefinition, request.Variables); err != nil {
		return op, gqlerror.List{gqlerror.WrapIfUnwrapped(err)}
	}
	return op, nil
}

func decode(text io.Reader, into any) error {
	decoder := json.NewDecoder(text)
	decoder.UseNumber() // an ID may come as a number
	return decoder.Decode(into)
}

// object writes the selected fields, in order. valueOf gives the whole of each, as JSON.
func (op operation) object(selections ast.SelectionSet, valueOf func(*ast.Field) json.RawMessage) json.RawMessage {
	var members [][]byte
	for _, f := range op.collect(nil, selections, map[string]bool{}) {
		var value json.RawMessage
		var inner map[string]json.RawMessage
		if f.Name == "__typename" {
			value = fmt.Appendf(nil, "%q", f.ObjectDefinition.Name)
		} else if value = valueOf(f); json.Unmarshal(value, &inner) == nil && inner != nil {
			value = op.object(f.SelectionSet, func(f *ast.Field) json.RawMessage { return inner[f.Name] })
		} else if f.Definition.Type.Name() == "ID" && value[0] != '"' {
			value = fmt.Appendf(nil, `"%s"`, value)
		}
		members = append(members, fmt.Appendf(nil, "%q:%s", f.Alias, value))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
}

// collect opens fragments, and merges the fields that have one name in the answer.
func (op operation) collect(fields []*ast.Field, selections ast.SelectionSet, opened map[string]bool) []*ast.Field {
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.Field:
			if !op.includes(s.Directives) {
				continue
			}
			if i := slices.IndexFunc(fields, func(f *ast.Field) bool { return f.Alias == s.Alias }); i >= 0 {
				fields[i].SelectionSet = slices.Concat(fields[i].SelectionSet, s.SelectionSet)
			} else {
				fields = append(fields, new(*s))
			}
		case *ast.InlineFragment:
			if op.includes(s.Directives) {
				fields = op.collect(fields, s.SelectionSet, opened)
			}
		case *ast.FragmentSpread:
			if op.includes(s.Directives) && !opened[s.Name] {
				opened[s.Name] = true
				fields = op.collect(fields, s.Definition.SelectionSet, opened)
			}
		}
	}
	return fields
}

func (op operation) includes(directives ast.DirectiveList) bool {
	return !slices.ContainsFunc(directives, func(d *ast.Directive) bool {
		condition := d.ArgumentMap(op.variables)["if"]
		return (d.Name == "skip" && condition == true) || (d.Name == "include" && condition == false)
	})
}
