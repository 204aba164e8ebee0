package graphql

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/httpcache"
	"github.com/larder-cache/larder/internal/gqldoc"
)

var (
	validName     = regexp.MustCompile(`^[_A-Za-z]\w*$`)
	validIDField  = regexp.MustCompile(`^([_A-Za-z]\w*\.)?[_A-Za-z]\w*$`)
	validTemplate = regexp.MustCompile(`^([^{}]|\{\w+(\.\w+)*\})+$`)
)

// Check returns the problems of a Config, for a Middleware that has the given settings.
func (c *Config) Check(settings httpcache.Config) []httpcache.Problem {
	_, problems := c.check(settings)
	return problems
}

func (c *Config) check(settings httpcache.Config) (schema *gqldoc.Schema, problems []httpcache.Problem) {
	index := -1
	refuseIf := func(wrong bool, format string, args ...any) {
		if wrong {
			problems = append(problems, httpcache.Problem{Rule: index, Fatal: true, Text: fmt.Sprintf(format, args...)})
		}
	}
	borrow := func(rule httpcache.Rule, known []httpcache.Problem) (found []httpcache.Problem) {
		settings.Rules = []httpcache.Rule{rule}
		for _, p := range settings.Check() {
			if p.Rule == 0 && !slices.Contains(known, p) {
				found, problems = append(found, p), append(problems, httpcache.Problem{Rule: index, Fatal: p.Fatal, Text: p.Text})
			}
		}
		return found
	}

	refuseIf(c.Path != "" && (c.Path[0] != '/' || strings.ContainsAny(c.Path, "?{}% ")), "the path %q is not a plain one such as /graphql", c.Path)
	refuseIf(c.MaxBodySize < 0 || c.MaxTokens < 0 || c.MaxDepth < 0, "max_body_size, max_tokens and max_depth must not be negative")
	refuseIf(c.MaxDepth > 1000, "max_depth must be at most 1000")
	refuseIf(c.Vary.Query != nil, "vary.query is not used: the whole URL is in the key")
	for _, field := range c.IDFields {
		refuseIf(!validIDField.MatchString(field), "id_fields has %q, which is not a field such as id or Product.sku", field)
	}
	if len(c.Schema) > 0 {
		var err error
		schema, err = gqldoc.ParseSchema(c.Schema)
		refuseIf(err != nil, "the schema: %v", err)
	}
	general := borrow(c.httpRule("/", httpcache.ScopePublic), nil)

	for index = range c.Rules {
		r := &c.Rules[index]
		names := slices.DeleteFunc([]string{r.Operation, r.Field, r.Type}, func(name string) bool { return name == "" })
		refuseIf(len(names) != 1, "a rule needs one of operation, field and type, and only one")
		for _, name := range slices.Concat(names, r.Exempt) {
			refuseIf(!validName.MatchString(name), "%q is not a name in GraphQL; a field's is written without its type", name)
		}
		for _, tag := range slices.Concat(r.Tags, r.Invalidate) {
			refuseIf(!validTemplate.MatchString(tag), "the tag %q is not one such as Product or Product:{input.id}", tag)
		}
		rule := c.httpRule("/", r.Scope)
		rule.Policy, rule.BrowserMaxAge, rule.EdgeMaxAge = r.Policy, r.BrowserMaxAge, r.EdgeMaxAge
		borrow(rule, general)
		refuseIf(r.Policy == larder.Policy{} && (r.BrowserMaxAge > 0 || r.EdgeMaxAge > 0), "browser_max_age and edge_max_age need a max_age in the same rule")
		if schema != nil {
			missing := r.missingFrom(schema)
			refuseIf(missing != "", "%s", missing)
		}
	}
	return schema, problems
}

// missingFrom says which of the rule's names a schema does not have, if any.
func (r *Rule) missingFrom(schema *gqldoc.Schema) string {
	fields := slices.Concat(schema.RootFields(gqldoc.Query), schema.RootFields(gqldoc.Mutation), []string{"", "__schema", "__type"})
	if !slices.Contains(fields, r.Field) {
		return fmt.Sprintf("the schema's Query and Mutation have no field %s", r.Field)
	}
	for _, name := range append(slices.Clip(r.Exempt), r.Type) {
		if name != "" && !slices.Contains(schema.TypeNames(), name) {
			return fmt.Sprintf("the schema has no object, interface or union %s", name)
		}
	}
	return ""
}

func (r *Rule) name() string { return cmp.Or(r.Operation, r.Field, r.Type) }

// httpRule returns the rule of the HTTP cache for a path, with what holds for every operation.
func (c *Config) httpRule(path string, scope httpcache.Scope) httpcache.Rule {
	return httpcache.Rule{Path: path, Scope: scope, ExactQuery: true, Vary: httpcache.Vary{Headers: c.Vary.Headers, Cookies: c.Vary.Cookies},
		Languages: c.Languages, OriginHeaders: c.OriginHeaders}
}

// report logs the warnings, unless log is nil, and returns the errors.
func (c *Config) report(problems []httpcache.Problem, log *slog.Logger) (err error) {
	for _, p := range problems {
		where := "Config"
		if p.Rule >= 0 {
			where = fmt.Sprintf("Rules[%d] (%s)", p.Rule, c.Rules[p.Rule].name())
		}
		if p.Fatal {
			err = errors.Join(err, fmt.Errorf("graphql: %s: %s", where, p.Text))
		} else if log != nil {
			log.Warn("larder: "+p.Text, "rule", where)
		}
	}
	return err
}
