package standin

import (
	"encoding/json/v2"
	"net/http"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
)

// graphQL executes as much of GraphQL as the storefront uses: one operation, without fragments.
func graphQL(sdl string, resolve func(field string, arguments object) any) http.HandlerFunc {
	schema := gqlparser.MustLoadSchema(&ast.Source{Input: sdl})
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Query     string `json:"query"`
			Variables object `json:"variables"`
		}
		if err := json.UnmarshalRead(r.Body, &request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		document, problems := gqlparser.LoadQueryWithRules(schema, request.Query, nil)
		if len(problems) > 0 || len(document.Operations) != 1 {
			respond(w, object{"errors": []object{{"message": "expected one valid operation: " + problems.Error()}}})
			return
		}
		respond(w, object{"data": execute(document.Operations[0].SelectionSet, func(field *ast.Field) any {
			return resolve(field.Name, field.ArgumentMap(request.Variables))
		})})
	}
}

func execute(selections ast.SelectionSet, valueOf func(*ast.Field) any) object {
	result := object{}
	for _, selection := range selections {
		if field, ok := selection.(*ast.Field); ok && field.Name == "__typename" {
			result[field.Alias] = field.ObjectDefinition.Name
		} else if ok {
			result[field.Alias] = complete(field.SelectionSet, valueOf(field))
		}
	}
	return result
}

func complete(selections ast.SelectionSet, value any) any {
	switch value := value.(type) {
	case object:
		return execute(selections, func(field *ast.Field) any { return value[field.Name] })
	case []any:
		for i := range value {
			value[i] = complete(selections, value[i])
		}
	}
	return value
}
