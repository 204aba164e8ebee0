package webhook_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/larder-cache/larder"
	"github.com/larder-cache/larder/webhook"
)

var anyEvent = events{"*": {Tags: []string{"a"}}}

// The vector is from GitHub's "Validating webhook deliveries". Its body is not JSON.
func TestGitHubsPublishedVector(t *testing.T) {
	g := start(t, webhook.Config{Kind: webhook.GitHub, Secrets: []string{"It's a Secret to Everybody"}, Events: anyEvent}, larder.Config{})
	header := []string{"X-Hub-Signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
	contains(t, g.expect(400, post("Hello, World!", header...)), "not a JSON object")
	contains(t, g.expect(401, post("Hello, World?", header...)), "signature")
}

// The vector is from the Standard Webhooks repository.
func TestStandardWebhooksPublishedVector(t *testing.T) {
	const key, body, signature = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", `{"test": 2432232314}`, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
	vector := func(changes ...string) *http.Request {
		return with(post(body, "webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek", "webhook-timestamp", "1614265330", "webhook-signature", signature), changes...)
	}
	for _, written := range []string{"whsec_" + key, key} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(time.Unix(1614265330, 0).Add(-301 * time.Second)))
			g := start(t, webhook.Config{Kind: webhook.Standard, Secrets: []string{written}, Events: events{"*": {Tags: []string{"t:{test}"}}}}, larder.Config{})
			contains(t, g.expect(401, unread(t, vector())), "clock")
			time.Sleep(time.Second)
			equal(t, "the effect", g.effect(200, vector(), "t:2432232314", "other"), "t:2432232314")
			g.expect(200, vector("webhook-signature", "v1a,abc v1,"+strings.Repeat("A", 43)+"= v1,! "+signature))
			g.expect(401, vector("webhook-id", "msg_other"))
			g.expect(401, vector("webhook-timestamp", "1614265329"))
			g.expect(401, unread(t, vector("webhook-signature", "v2"+signature[2:])))
			g.expect(401, unread(t, vector("webhook-timestamp", "9223372036854775807")))
			time.Sleep(600 * time.Second)
			g.expect(200, vector())
			time.Sleep(time.Second)
			g.expect(401, unread(t, vector()))
		})
	}
}

func TestEachSenderIsVerifiedAndNamesItsEvent(t *testing.T) {
	decoded, err := base64.StdEncoding.DecodeString(secret)
	must(t, err)
	const id = `9007199254740993`
	for _, c := range []struct {
		kind    webhook.Kind
		name    string
		request func() *http.Request
	}{
		{webhook.GitHub, "issues.opened", func() *http.Request { return github("issues", "1", `{"action":"opened","id":`+id+`}`) }},
		{webhook.GitHub, "push", func() *http.Request {
			return github("push", "1", url.Values{"payload": {`{"a": "b&c=%+", "id": ` + id + `}`}}.Encode())
		}},
		{webhook.Shopify, "products/update", func() *http.Request { return shopify("X-", "products/update", `{"action":"x","id":`+id+`}`) }},
		{webhook.Shopify, "Product.update", func() *http.Request { return shopify("", "Product", `{"action":"update","id":`+id+`}`) }},
		{webhook.BigCommerce, "store/product/updated", func() *http.Request {
			return standard(secret, time.Now(), `{"scope":"store/product/updated","id":`+id+`}`)
		}},
		{webhook.Standard, "invoice.paid", func() *http.Request {
			return standard(string(decoded), time.Now(), `{"type":"invoice.paid","id":`+id+`}`)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			config := webhook.Config{Kind: c.kind, Secrets: []string{"b2xk", secret, "bmV3"}, Events: events{c.name: {Tags: []string{"p:{id}"}}}}
			g := start(t, config, larder.Config{})
			equal(t, "the effect", g.effect(200, c.request(), "p:"+id, "p:9007199254740992"), "p:"+id)
			contains(t, g.expect(200, c.request()), `"event":"`+c.name+`"`)

			altered := c.request()
			altered.Body = io.NopCloser(io.MultiReader(altered.Body, strings.NewReader("\n")))
			equal(t, "an altered body's effect", g.effect(401, altered, "p:"+id), "")

			for name := range c.request().Header {
				if strings.Contains(name, "Signature") || strings.Contains(name, "Hmac") {
					for _, malformed := range []string{"", "sha256=", "sha256=abcd", "v1,", "abcd"} {
						g.expect(401, unread(t, with(c.request(), name, malformed)))
					}
				}
			}
			equal(t, "the number of warnings", strings.Count(g.log.String(), "was refused"), 1)

			config.Secrets = []string{"bmV3"}
			start(t, config, larder.Config{}).expect(401, c.request())
		})
	}
}

func TestBigCommerceSecretHeader(t *testing.T) {
	const body = `{"scope":"store/sku/updated","data":{"sku":{"product_id":7}}}`
	config := webhook.Config{Kind: webhook.BigCommerce, Events: events{"store/sku/*": {Tags: []string{"p:{data.sku.product_id}"}}}}
	start(t, config, larder.Config{}).expect(401, post(body, "X-Hook-Secret", secret))
	config.SecretHeader = "x-hook-secret"
	g := start(t, config, larder.Config{})
	equal(t, "the effect", g.effect(200, post(body, "X-Hook-Secret", secret), "p:7", "p:8"), "p:7")
	g.expect(200, standard(secret, time.Now(), body))
	for _, wrong := range []string{secret[1:], secret + "x", ""} {
		contains(t, g.expect(401, unread(t, post(body, "X-Hook-Secret", wrong))), "secret header")
	}
}

func TestNewRefusesMistakes(t *testing.T) {
	for want, change := range map[string]func(*webhook.Config){
		"kind must be":             func(c *webhook.Config) { c.Kind = "" },
		"a secret is needed":       func(c *webhook.Config) { c.Secrets = nil },
		"secret number 2 is empty": func(c *webhook.Config) { c.Secrets = []string{secret, ""} },
		"not a key in base64":      func(c *webhook.Config) { c.Kind, c.Secrets = webhook.Standard, []string{"hunter2!"} },
		"secret number 1 is not":   func(c *webhook.Config) { c.Kind, c.Secrets = webhook.Standard, []string{"whsec_"} },
		"bigcommerce alone":        func(c *webhook.Config) { c.SecretHeader = "X-A" },
		"without its value":        func(c *webhook.Config) { c.Kind, c.SecretHeader = webhook.BigCommerce, "X-A: hunter2" },
		"there are no events":      func(c *webhook.Config) { c.Events = nil },
		"must not be negative":     func(c *webhook.Config) { c.MaxBodySize = -1 },
		"a * only at its end":      func(c *webhook.Config) { c.Events = events{"*.opened": {}} },
		`event "a": the template`:  func(c *webhook.Config) { c.Events = events{"a": {Users: []string{"{b"}}} },
		"a URL must start":         func(c *webhook.Config) { c.Events = events{"a": {URLs: []string{"products/{id}"}}} },
		"a fallback is a plain":    func(c *webhook.Config) { c.Events = events{"a": {Fallback: []string{"{id}"}}} },
	} {
		config := webhook.Config{Kind: webhook.GitHub, Secrets: []string{secret}, Events: anyEvent}
		change(&config)
		_, err := webhook.New(nil, config)
		contains(t, fmt.Sprint(err), want)
		equal(t, "that the error has a secret", strings.Contains(fmt.Sprint(err), "hunter2"), false)
	}
}
