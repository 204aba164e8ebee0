package graphql

import (
	"bytes"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/gqldoc"
)

// This file names the tags that a query's answer gets, and those that a mutation marks.

// tagOfGaps is on an answer that has a null or an empty list of a type that is not known, for want of a schema.
const tagOfGaps = "larder:graphql:gaps"

// tagOfSome is on an answer that has objects of a type whose ids were not seen.
func tagOfSome(typeName string) string { return "larder:graphql:some:" + typeName }

// tagOfOpaque is on an answer of which not even the types are known.
const tagOfOpaque = "larder:graphql:opaque"

func (c *call) queryTags(answer *gqldoc.Answer) []string {
	p, schemaless := c.plan, c.plan.knowledge.Schema == nil
	tags := append(make([]string, 0, len(answer.Entities)+16), Everything)
	askedFor := map[string][]string{}
	for i := range p.Roots {
		root := &p.Roots[i]
		tags = append(append(tags, "Query."+root.Field), typesOf(root)...)
		for _, r := range p.rules[i] {
			tags = appendExpanded(tags, r.Tags, root, c.variables)
		}
		if schemaless {
			tags = append(tags, likelyTypes(root.Field)...)
			askedFor[root.Field] = append(askedFor[root.Field], root.Argument("id", c.variables)...)
		}
		if answer.Plain {
			for _, name := range root.Entities {
				tags = append(tags, tagOfSome(name))
			}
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
					tags = append(tags, e.Type+":"+id)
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
	return tags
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
	for i := range p.Roots {
		for _, r := range p.rules[i] {
			tags = appendExpanded(tags, r.Invalidate, &p.Roots[i], variables)
		}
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

// exempts reports whether what a mutation returns under a root field has not been changed.
func (p *plan) exempts(field, typeName string) bool {
	i := slices.IndexFunc(p.Roots, func(root gqldoc.Root) bool { return root.Field == field })
	return i >= 0 && slices.ContainsFunc(p.rules[i], func(r *Rule) bool { return slices.Contains(r.Exempt, typeName) })
}

func (p *plan) mutationTags(variables []byte, answer *gqldoc.Answer) []string {
	tags := append(p.ruleTags(variables), tagOfOpaque)
	for _, e := range answer.Entities {
		switch {
		case p.exempts(e.Root, e.Type):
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
	for _, root := range p.Roots {
		for _, name := range root.Entities {
			if !p.exempts(root.Field, name) {
				tags = append(tags, name)
			}
		}
	}
	return tags
}

// maxExpansions bounds the tags from a template that has several lists.
const maxExpansions = 100_000

// appendExpanded appends a tag for each value of the arguments in each template, and none if one is missing.
func appendExpanded(tags, templates []string, root *gqldoc.Root, variables []byte) []string {
	for _, template := range templates {
		made := []string{""}
		for template != "" {
			literal, rest, _ := strings.Cut(template, "{")
			var path string
			path, template, _ = strings.Cut(rest, "}")
			values := []string{""}
			if path != "" {
				values = root.Argument(path, variables)
			}
			if len(made)*len(values) > maxExpansions {
				return append(tags, Everything)
			}
			var longer []string
			for _, start := range made {
				for _, value := range values {
					longer = append(longer, start+literal+value)
				}
			}
			made = longer
		}
		tags = append(tags, made...)
	}
	return tags
}
