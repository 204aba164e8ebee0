package vendortest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/larder-cache/larder/internal/testcdn"
)

func TestBadSettingsAreRefusedWithoutBeingQuoted(t *testing.T) {
	const id, token, endpoint = testcdn.ID, testcdn.Token, testcdn.Endpoint
	each(t, func(t *testing.T, v vendor) {
		for s, want := range map[settings]string{
			{" ", token, endpoint, nil}:                     "is missing",
			{"a/../hunter2", token, endpoint, nil}:          "must be an id",
			{"..", token, endpoint, nil}:                    "must be an id",
			{id, "", endpoint, nil}:                         "token is missing",
			{id, "Bearer hunter2", endpoint, nil}:           "token must be",
			{id, "hunter2\r\nA:b", endpoint, nil}:           "token must be",
			{id, token, "api.test", nil}:                    "endpoint must be http",
			{id, token, "http://api.test", nil}:             "unless it is on loopback",
			{id, token, "https://a:hunter2@api.test", nil}:  "endpoint must have no user",
			{id, token, "https://api.test/?k=hunter2", nil}: "endpoint must have no user",
		} {
			if !v.isCloudFront() || s.token == token {
				_, err := v.new(s)
				says(t, err, want)
			}
		}
	})
}

func TestImportingOneCDNLinksNoOther(t *testing.T) {
	t.Parallel()
	const module = "github.com/larder-cache/larder"
	cdns := []string{"/edge/cloudflare", "/edge/cloudfront", "/edge/fastly", "/edge/varnish", "/edge/vercel"}
	roots := append([]string{"", "/edge", "/httpcache", "/graphql"}, cdns...)
	args := []string{"list", "-f", `{{.ImportPath}} {{join .Deps " "}}`}
	for _, root := range roots {
		args = append(args, module+root)
	}
	out, err := exec.CommandContext(t.Context(), "go", args...).Output()
	must(t, err)
	lines := slices.Collect(strings.Lines(string(out)))
	if len(lines) != len(roots) {
		t.Fatalf("got %s", out)
	}
	for _, line := range lines {
		root, deps, _ := strings.Cut(line, " ")
		for _, cdn := range cdns {
			if strings.Contains(deps, module+cdn) {
				t.Errorf("%s links %s", root, cdn)
			}
		}
		if aws := strings.Contains(deps, "github.com/aws/"); aws != (root == module+"/edge/cloudfront") {
			t.Errorf("that %s links the AWS SDK is %v", root, aws)
		}
	}
}
