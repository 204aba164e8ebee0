package yamlfile

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// reference matches $${, ${NAME}, ${NAME:-default}, and any other ${ so that it can be refused.
var reference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}|\$\{`)

// expand works on a parsed scalar, so that no variable can change the file's structure.
func (v *Value) expand() string {
	return reference.ReplaceAllStringFunc(v.node.Value, func(match string) string {
		if match == "$${" {
			return "${"
		}
		parts := reference.FindStringSubmatch(match)
		name := parts[1]
		fallback, hasFallback := strings.CutPrefix(parts[2], ":-")
		// Deployment templates leave a variable empty where they have nothing for it.
		switch value := os.Getenv(name); {
		case name == "" || strings.Contains(fallback, "${"):
			v.Errorf("%s has a ${ that is neither ${NAME} nor ${NAME:-default}; write $${ for those two characters", v.label)
		case value != "":
			if v.variables == nil {
				v.variables = map[string]string{}
			}
			v.variables[name] = value
			return value
		case !hasFallback:
			v.Errorf("%s needs the variable %s, which is unset or empty; set it, or write ${%[2]s:-default}", v.label, name)
		}
		return fallback
	})
}

// TookVariable reports whether Text has put a variable's value into the text.
func (v *Value) TookVariable() bool { return len(v.variables) > 0 }

// Unexpanded returns a valid scalar with ${NAME} for each variable that is set, and the default of each that is not.
func (v *Value) Unexpanded() string {
	return reference.ReplaceAllStringFunc(v.node.Value, func(match string) string {
		switch parts := reference.FindStringSubmatch(match); {
		case parts[1] == "":
			return match
		case os.Getenv(parts[1]) != "":
			return "${" + parts[1] + "}"
		default:
			return strings.TrimPrefix(parts[2], ":-")
		}
	})
}

// shortestSecret keeps a variable such as "1" from garbling a message.
const shortestSecret = 4

// conceal puts the names of the variables that v took in place of their values.
func (v *Value) conceal(text string) string {
	names := map[string]string{}
	v.noteVariables(names)
	var pairs []string
	// The longest first and in one pass, or a value that is part of another would leave the rest of that one showing.
	for _, value := range slices.SortedFunc(maps.Keys(names), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }) {
		pairs = append(pairs, value, "${"+names[value]+"}")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// noteVariables adds the name of each variable that v took, under each form in which a message may hold its value.
func (v *Value) noteVariables(names map[string]string) {
	for name, value := range v.variables {
		if value = strings.TrimSpace(value); len(value) >= shortestSecret {
			quoted := strconv.Quote(value)
			names[value], names[quoted[1:len(quoted)-1]] = name, name
		}
	}
	for _, child := range v.children {
		child.noteVariables(names)
	}
}
