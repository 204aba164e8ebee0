package gateway

import (
	"encoding/json"
	"log/slog"
	"reflect"
	"strings"
	"time"
)

type object = map[string]any

// A scalarKind is a type that is not just text.
type scalarKind struct {
	name string
	// native is how YAML's own types can write it, and pattern how a string can.
	native  object
	pattern string
}

var scalarKinds = map[reflect.Type]scalarKind{
	reflect.TypeFor[bool]():          {"boolean", object{"enum": []any{true, false, 0, 1}}, anyCase("true|false|yes|no|on|off|0|1")},
	reflect.TypeFor[int]():           {"integer", object{"type": "integer"}, `[+-]?[0-9]+`},
	reflect.TypeFor[time.Duration](): {"duration", object{"type": "number"}, `[+-]?([0-9.]+|([0-9.]+(` + anyCase("ns|us|ms|s|m|h|d") + `|µs|μs))+)`},
	reflect.TypeFor[Size]():          {"size", object{"type": "number"}, `[0-9.]+\s*([KkMmGgTtPpEe][Ii]?)?[Bb]?`},
	reflect.TypeFor[slog.Level]():    {"level", object{"enum": []any{"debug", "info", "warn", "error"}}, `(` + anyCase("debug|info|warn|error") + `)([+-][0-9]+)?`},
}

// anyCase stands for a flag that the patterns of JSON Schema lack.
func anyCase(words string) string {
	var pattern strings.Builder
	for _, r := range words {
		if 'a' <= r && r <= 'z' {
			pattern.WriteString("[" + string(r-'a'+'A') + string(r) + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return pattern.String()
}

// Schema returns the JSON Schema of the configuration file, in the draft that most editors know.
// No key is required, since a flag, a variable or a merge may give it.
func Schema() []byte {
	definitions := object{
		"variable": object{"type": "string", "pattern": `\$\{[A-Za-z_][A-Za-z0-9_]*(:-[^}]*)?\}`},
		"text":     object{"type": []string{"string", "number", "boolean"}},
	}
	for _, kind := range scalarKinds {
		definitions[kind.name] = anyOf(kind.native, object{"type": "string", "pattern": `^\s*(` + kind.pattern + `)\s*$`}, ref("variable"))
	}
	root := new(Config).describe().schema()
	root["$schema"], root["title"], root["type"] = "http://json-schema.org/draft-07/schema#", "Larder's configuration file", "object"
	root["patternProperties"] = object{"^x-": object{"description": "Not read: a place for anchors."}}
	root["definitions"] = definitions
	text, _ := json.MarshalIndent(root, "", "  ") // it is maps, lists and scalars
	return append(text, '\n')
}

func ref(name string) object { return object{"$ref": "#/definitions/" + name} }

func anyOf(forms ...object) object {
	if len(forms) == 1 && forms[0]["$ref"] == nil { // this draft ignores whatever stands beside a $ref
		return forms[0]
	}
	return object{"anyOf": forms}
}

func (k *key) schema() object {
	var forms []object
	if k.Scalar != nil {
		forms = append(forms, k.scalarForms()...)
	}
	if k.item != nil {
		list := object{"type": []string{"array", "null"}, "items": k.item.schema()}
		if k.NeedsValue {
			list["type"] = "array"
		}
		if forms = append(forms, list); k.item.Scalar != nil {
			forms = append(forms, k.item.scalarForms()...)
		}
	}
	switch {
	case k.entry != nil:
		forms = append(forms, object{"type": []string{"object", "null"}, "additionalProperties": k.entry.schema()})
	case k.keys != nil:
		forms = append(forms, mappingOf(k.keys))
	case k.variants != nil:
		forms = append(forms, k.variantsSchema())
	}
	return anyOf(forms...)
}

func (k *key) scalarForms() (forms []object) {
	switch kind, typed := scalarKinds[k.Scalar]; {
	case typed && k.flag != nil:
		return []object{ref(kind.name), {"const": ""}} // it counts as absent
	case typed:
		return []object{ref(kind.name)}
	case k.choices != nil:
		return []object{{"enum": k.choices}, ref("variable")}
	}
	return []object{ref("text")}
}

func mappingOf(keys []*key) object {
	properties := object{}
	for _, k := range keys {
		schema := k.schema()
		if schema["description"] = k.text; k.usual != "" {
			schema["default"] = k.typed(k.usual)
		}
		properties[k.name()] = schema
	}
	return object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
}

// variantsSchema allows the keys of any variant, since a variable may choose it. One that is named allows only its own.
func (k *key) variantsSchema() object {
	var all []*key
	var conditions []object
	for _, variant := range k.variants {
		var names []string
		for _, inner := range variant.keys {
			all, names = append(all, inner), append(names, inner.name())
		}
		conditions = append(conditions, object{
			"if":   object{"properties": object{k.Selector: object{"const": variant.name()}}, "required": []string{k.Selector}},
			"then": object{"propertyNames": object{"enum": names}},
		})
	}
	schema := mappingOf(all)
	schema["type"], schema["allOf"] = "object", conditions
	return schema
}
