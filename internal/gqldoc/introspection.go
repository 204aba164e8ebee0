package gqldoc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/vektah/gqlparser/v2/ast"
)

// IntrospectionQuery asks for as much as ParseSchema needs, in terms that old servers know.
const IntrospectionQuery = `query IntrospectionQuery {
  __schema {
    queryType { name }
    mutationType { name }
    subscriptionType { name }
    types {
      kind
      name
      interfaces { name }
      possibleTypes { name }
      fields(includeDeprecated: true) {
        name
        args { name defaultValue type { kind } }
        type { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name } } } } } } } }
      }
    }
  }
}`

type introspection struct {
	Data   *introspection
	Errors []struct{ Message string }
	Schema *struct {
		QueryType, MutationType, SubscriptionType typeRef
		Types                                     []introspectedType
	} `json:"__schema"`
}

type introspectedType struct {
	Kind                      ast.DefinitionKind
	Name                      string
	Interfaces, PossibleTypes []typeRef
	Fields                    []struct {
		Name string
		Type typeRef
		Args []struct {
			DefaultValue *string
			Type         typeRef
		}
	}
}

type typeRef struct {
	Kind, Name string
	OfType     *typeRef
}

// parseIntrospection turns the answer into the definitions that its SDL would have.
func parseIntrospection(text []byte) (*ast.SchemaDocument, error) {
	var answer introspection
	if err := json.Unmarshal(text, &answer); err != nil {
		var offset int64
		if e, ok := errors.AsType[*json.SyntaxError](err); ok {
			offset = e.Offset
		} else if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			offset = e.Offset
		}
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(text[:offset], []byte("\n")), err)
	}
	schema := cmp.Or(answer.Data, &answer).Schema
	if schema == nil {
		if len(answer.Errors) > 0 {
			return nil, fmt.Errorf("introspection failed: %s", answer.Errors[0].Message)
		}
		return nil, errors.New("the JSON has no __schema, so it is not the answer to an introspection query")
	}
	doc := &ast.SchemaDocument{Schema: ast.SchemaDefinitionList{{OperationTypes: ast.OperationTypeDefinitionList{
		{Operation: ast.Query, Type: schema.QueryType.Name},
		{Operation: ast.Mutation, Type: schema.MutationType.Name},
		{Operation: ast.Subscription, Type: schema.SubscriptionType.Name},
	}}}}
	for _, t := range schema.Types {
		if t.Name != "" {
			doc.Definitions = append(doc.Definitions, t.definition())
		}
	}
	return doc, nil
}

func (t *introspectedType) definition() *ast.Definition {
	d := &ast.Definition{Kind: t.Kind, Name: t.Name}
	for _, ref := range t.Interfaces {
		d.Interfaces = append(d.Interfaces, ref.Name)
	}
	for _, ref := range t.PossibleTypes {
		d.Types = append(d.Types, ref.Name)
	}
	for _, f := range t.Fields {
		def := &ast.FieldDefinition{Name: f.Name, Type: f.Type.astType()}
		for _, arg := range f.Args {
			a := &ast.ArgumentDefinition{Type: arg.Type.astType()}
			if arg.DefaultValue != nil {
				a.DefaultValue = &ast.Value{}
			}
			def.Arguments = append(def.Arguments, a)
		}
		d.Fields = append(d.Fields, def)
	}
	return d
}

// astType gives a reference that the query has cut short a name that no type has.
func (r *typeRef) astType() *ast.Type {
	r = cmp.Or(r, &typeRef{})
	switch r.Kind {
	case "NON_NULL":
		t := r.OfType.astType()
		t.NonNull = true
		return t
	case "LIST":
		return &ast.Type{Elem: r.OfType.astType()}
	}
	return &ast.Type{NamedType: cmp.Or(r.Name, "?")}
}
