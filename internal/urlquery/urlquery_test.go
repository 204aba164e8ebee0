package urlquery_test

import (
	"testing"

	"github.com/larder-cache/larder/internal/urlquery"
)

func TestTarget(t *testing.T) {
	for _, c := range []struct {
		filter       urlquery.Filter
		target, want string
	}{
		{target: "/?b=%20+&a", want: "/?a&b=%20+"},
		{target: "/?b=2&a=1&%62=1&B=0", want: "/?a=1&b=2&%62=1&B=0"},
		{target: "/?x[1]=a&w&x%5B0%5D=b&x[]=c", want: "/?w&x[1]=a&x%5B0%5D=b&x[]=c"},
		{target: "/?utm_a=1;callback=f&utm%5Fb&&fbclid", want: "/"},
		{target: "/?%zz=1&a=?", want: "/?%zz=1&a=?"},
		{urlquery.Filter{Only: []string{"utm_source", "f"}}, "/?utm_source=a&f[x]=1&g", "/?f[x]=1&utm_source=a"},
		{urlquery.Filter{Drop: []string{"r"}, Exact: true}, "/?b&&r=1&utm_a&a", "/?b&&utm_a&a"},
		{urlquery.Filter{Exact: true}, "/?", "/?"},
	} {
		if got := c.filter.Target(c.target); got != c.want || c.filter.Target(got) != got {
			t.Errorf("%s becomes %s and then %s, want %s", c.target, got, c.filter.Target(got), c.want)
		}
	}
}
