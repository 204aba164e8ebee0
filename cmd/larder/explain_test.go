package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExplain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const query = `{"query":"query Menu { menu }"}`
	for name, text := range map[string]string{
		"larder.yaml": "graphql: {path: /graphql, schema: schema.graphql, rules: [{field: menu, max_age: 1h, scope: public}]}\n" +
			"webhooks: [{path: /hook, kind: github, secret: hunter2hunter2hunter2, events: {push: [a]}}]\n",
		"schema.graphql": "type Query { menu: String }", "query.json": query, "headers": "Connection: X-A\r\nX-A: 1\r\nX-Forwarded-Host: other.test\r\n\r\n",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	s := serve(t, "--config "+filepath.Join(dir, "larder.yaml")+" --origin "+serveOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		w.Header().Set("Cache-Tag", "a\u202eb")
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, `{"data":{"menu":"tea"}}`)
	}))
	s.finds("/a=MISS")
	response, err := http.Post(s.url+"/graphql", "application/json", strings.NewReader(query))
	must(t, err)
	response.Body.Close()

	to := " --admin " + s.admin
	// The gateway's front removes each of these headers, or the request would be no hit.
	expect(t, "explain /a -H @"+filepath.Join(dir, "headers")+to, 0, "HIT\nMemory has a fresh response.\n\nRule\n  matched  none", `"a\u202eb"`)
	expect(t, "explain "+s.url+"/a -X DELETE --json"+to, 0, `{"status":"BYPASS","reason":"method"`)
	expect(t, "explain /graphql -d @"+filepath.Join(dir, "query.json")+" -H Accept:"+to, 0, "HIT\n", "field: menu")
	expect(t, "explain /graphql -d @"+filepath.Join(dir, "query.json")+to, 0, "MISS split-key\n", "header Accept  */*") // as curl would ask
	expect(t, "explain http://shop.test/a"+to, 0, "MISS split-key\n", "(the host differs, which was 127.0.0.1:", ").\nFix: Ask about the whole URL")
	expect(t, "explain /x/../graphql"+to, 0, "NONE refused", "reaches the GraphQL endpoint through")
	expect(t, "explain /hook"+to, 0, "NONE not-cached")
	expect(t, "explain /a --admin "+s.url, 1, "not as Larder's admin API does")
	s.finds("/a=HIT")
}
