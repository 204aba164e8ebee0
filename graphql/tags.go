package graphql

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/internal/engine"
	"github.com/larder-cache/larder/internal/gqldoc"
)

// This file names the tags that a query's answer gets, and those that a mutation marks.

// tagOfGaps is on an answer that has a null or an empty list of a type that is not known, for want of a schema.
const tagOfGaps = "larder:graphql:gaps"

// tagOfSome is on an answer that has objects of a type whose ids were not seen.
func tagOfSome(typeName string) string { return "larder:graphql:some:" + typeName }

// tagOfOpaque is on an answer of which not even the types are known.
const tagOfOpaque = "larder:graphql:opaque"

// unread stands for an answer whose entities are not seen.
var unread = &gqldoc.Answer{Plain: true}

// queryTags reports false if there are too many to give.
func (c *call) queryTags(answer *gqldoc.Answer) (_ []string, ok bool) {
	p, schemaless := c.plan, c.plan.knowledge.Schema == nil || c.plan.Unknown
	tags := append(make([]string, 0, len(answer.Entities)+16), Everything)
	if p.Name != "" {
		tags = append(tags, engine.QueryTag(p.Name))
	}
	arguments, askedFor := expansion{raw: c.variables}, map[string][]string{}
	tags = append(tags, p.types...)
	for i := range p.Roots {
		root := &p.Roots[i]
		tags = append(tags, "Query."+root.Field)
		for _, r := range p.rules[i] {
			tags = arguments.append(tags, r.Tags, root)
		}
		if schemaless {
			tags = append(tags, likelyTypes(root.Field)...)
			askedFor[root.Field] = append(askedFor[root.Field], arguments.argument(root, "id")...)
		}
	}
	if answer.Plain {
		for _, name := range p.types {
			tags = append(tags, tagOfSome(name))
		}
	}
	for _, e := range answer.Entities {
		if e.ID != "" {
			tags = append(tags, e.Type+":"+e.ID)
		}
		if schemaless {
			if tags = append(tags, e.Type); e.ID == "" {
				tags = append(tags, tagOfSome(e.Type))
				for _, id := range askedFor[e.Root] { // as in product(id: 42)
					if arguments.made += 1 + len(id)/64; !arguments.exhausted() {
						tags = append(tags, e.Type+":"+id)
					}
				}
			}
		}
	}
	switch {
	case schemaless && answer.Plain:
		tags = append(tags, tagOfOpaque)
	case schemaless && (bytes.Contains(answer.Body, []byte("null")) || bytes.Contains(answer.Body, []byte("[]"))):
		tags = append(tags, tagOfGaps)
	}
	return tags, !arguments.exhausted()
}

// likelyTypes guesses from a field's name, as Product from products. A wrong guess is a tag that nobody marks.
func likelyTypes(field string) []string {
	name := strings.ToUpper(field[:1]) + field[1:]
	if stem, ok := strings.CutSuffix(name, "ies"); ok {
		return []string{stem + "y", stem + "ie"}
	}
	return []string{strings.TrimSuffix(name, "s"), strings.TrimSuffix(name, "es")}
}

// ruleTags returns those that the rules have a mutation invalidate.
func (p *plan) ruleTags(variables []byte) (tags []string) {
	arguments := expansion{raw: variables}
	for i := range p.Roots {
		for _, r := range p.rules[i] {
			tags = arguments.append(tags, r.Invalidate, &p.Roots[i])
		}
	}
	if arguments.exhausted() {
		return []string{Everything}
	}
	for _, tag := range tags {
		if typeName, _, entity := strings.Cut(tag, ":"); entity {
			tags = append(tags, tagOfSome(typeName))
		}
	}
	if tags != nil {
		tags = append(tags, tagOfGaps) // something may have been created
	}
	return tags
}

func (p *plan) mutationTags(variables []byte, answer *gqldoc.Answer) []string {
	tags := append(p.ruleTags(variables), tagOfOpaque)
	for _, e := range answer.Entities {
		switch {
		case p.exempt[[2]string{e.Root, e.Type}]:
		case e.ID != "":
			tags = append(tags, e.Type+":"+e.ID, tagOfSome(e.Type))
		case p.knowledge.Schema == nil: // it may have an id that was not selected
			tags = append(tags, e.Type)
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

// unseenTags is mutationTags for an answer that cannot be read: every entity that it could have held.
func (p *plan) unseenTags(variables []byte) []string {
	tags := append(p.ruleTags(variables), tagOfOpaque)
	if p.knowledge.Schema == nil || p.Unknown {
		return append(tags, Everything)
	}
	return append(tags, p.changeable...)
}

// maxExpansions bounds the tags that one request's arguments make. Past it, a mutation invalidates everything and an answer is not stored.
const maxExpansions = 20_000

// An expansion makes tags of templates and one request's arguments.
type expansion struct {
	raw       []byte
	variables *gqldoc.Variables
	made      int
}

func (e *expansion) exhausted() bool { return e.made > maxExpansions }

func (e *expansion) argument(root *gqldoc.Root, path string) []string {
	if e.exhausted() {
		return nil
	}
	if e.variables == nil {
		e.variables = gqldoc.ReadVariables(e.raw)
	}
	values := root.Argument(path, e.variables)
	e.made += len(values)
	return values
}

// append appends a tag for each value of the arguments in each template, and none if one is missing.
func (e *expansion) append(tags, templates []string, root *gqldoc.Root) []string {
	for _, template := range templates {
		made := []string{""}
		for template != "" {
			literal, rest, _ := strings.Cut(template, "{")
			var path string
			path, template, _ = strings.Cut(rest, "}")
			values := []string{""}
			if path != "" {
				values = e.argument(root, path)
				e.made += (len(made) - 1) * len(values)
			}
			var longer []string
			for _, start := range made {
				for _, value := range values {
					// A long value that many fields use must not be copied for each of them without end.
					if e.made += len(value) / 64; e.exhausted() {
						return tags
					}
					longer = append(longer, start+literal+value)
				}
			}
			made = longer
		}
		tags = append(tags, made...)
	}
	return tags
}

// tagPassing tags the page or the value, if any, that is being built from an answer which passes through.
func (c *call) tagPassing(ctx context.Context) {
	switch {
	case c.way == querying || engine.TraceOf(ctx) == nil:
	case c.plan == nil:
		larder.Tag(ctx, Everything, tagOfOpaque)
	case c.plan.Kind == gqldoc.Query:
		tags, _ := c.queryTags(unread)
		larder.Tag(ctx, tags...)
	}
}
