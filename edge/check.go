package edge

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/larder-cache/larder/internal/grant"
)

// fewestTags are "everything", the deploy, and the one that stands for the rest.
const fewestTags = 3

// Check returns the error that [New] gives for the same CDNs. It purges nothing.
func Check(cdns ...CDN) error { return describe(new(grant.Edges), cdns) }

// describe checks the CDNs, and gives edges their headers.
func describe(edges *grant.Edges, cdns []CDN) error {
	if len(cdns) == 0 {
		return errors.New("edge: no CDN is given")
	}
	for i, cdn := range cdns {
		if cdn.Name == "" {
			return errors.New("edge: a CDN needs a name")
		}
		if err := cdn.check(); err != nil {
			return fmt.Errorf("edge: %s: %w", cdn.Name, err)
		}
		if slices.ContainsFunc(cdns[:i], func(c CDN) bool { return c.Name == cdn.Name }) {
			return fmt.Errorf("edge: %s is given twice", cdn.Name)
		}
		if err := addHeaders(edges, &cdn); err != nil {
			return err
		}
	}
	return nil
}

func (c *CDN) check() error {
	h, l := &c.Headers, &c.Limits
	switch {
	case c.Purge == nil:
		return errors.New("it has no Purge function")
	case l.Batch < 1:
		return errors.New("a batch must hold at least one item")
	case l.Gather < 0 || l.Echo < 0:
		return errors.New("gather and echo must not be negative")
	case slices.ContainsFunc(slices.Concat(l.Calls, l.Items), func(r Rate) bool { return r.N < 1 || r.Per <= 0 || r.Burst < 1 }):
		return errors.New("a rate needs a positive number, period and burst")
	case h.Control != "" && !isTargeted(http.CanonicalHeaderKey(h.Control)):
		// The middleware removes these from whatever turns out to be private.
		return fmt.Errorf(`the header %q is not Surrogate-Control, and does not end in "-Cache-Control"`, h.Control)
	case (c.Paths == nil) == (h.Tags == ""):
		return errors.New("it needs either a tag header or paths")
	case c.Paths != nil:
		_, err := parseMappings(c.Paths)
		return err
	case !httpguts.ValidHeaderFieldName(h.Tags):
		return fmt.Errorf("%q is not a header's name", h.Tags)
	case h.Separator == "" || strings.Trim(h.Separator, ", ") != "":
		return fmt.Errorf("the separator %q is not a comma or a space", h.Separator)
	case h.MaxTags < fewestTags:
		return fmt.Errorf("a response must have room for %d tags", fewestTags)
	}
	return nil
}

func isTargeted(name string) bool {
	return httpguts.ValidHeaderFieldName(name) && (name == "Surrogate-Control" || strings.HasSuffix(name, "-Cache-Control"))
}

// addHeaders gives CDNs that read one header what the strictest of them needs there.
func addHeaders(edges *grant.Edges, cdn *CDN) error {
	h := &cdn.Headers
	control := grant.ControlHeader{Name: http.CanonicalHeaderKey(h.Control), IgnoresAge: h.IgnoresAge}
	if i := slices.IndexFunc(edges.Controls, func(o grant.ControlHeader) bool { return o.Name == control.Name }); i >= 0 {
		edges.Controls[i].IgnoresAge = edges.Controls[i].IgnoresAge || h.IgnoresAge
	} else {
		edges.Controls = append(edges.Controls, control)
	}

	tags := grant.TagHeader{Name: http.CanonicalHeaderKey(h.Tags), Separator: h.Separator, MaxTags: h.MaxTags}
	switch i := slices.IndexFunc(edges.Tags, func(o grant.TagHeader) bool { return o.Name == tags.Name }); {
	case tags.Name == "":
	case i < 0:
		edges.Tags = append(edges.Tags, tags)
	case edges.Tags[i].Separator != h.Separator:
		return fmt.Errorf("edge: %s reads %s with another separator than a CDN before it; give it another tag header", cdn.Name, h.Tags)
	default:
		edges.Tags[i].MaxTags = min(edges.Tags[i].MaxTags, h.MaxTags)
	}
	return nil
}
