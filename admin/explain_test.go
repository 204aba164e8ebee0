package admin_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/larder-cache/larder/admin"
)

func TestExplainIsGivenWhatAServerWouldRead(t *testing.T) {
	api := admin.Handler(newCache(t), admin.Config{Explain: func(r *http.Request) admin.Explanation {
		body, _ := io.ReadAll(r.Body)
		return admin.Explanation{Why: fmt.Sprintf("%s %t %s %s %v %s", r.Method, r.TLS != nil, r.Host, r.RequestURI, r.Header, body)}
	}})
	for question, want := range map[string]string{
		`{"url": "https://shop.test/a|b?c#d"}`:                               `200 "GET true shop.test /a|b?c map[] "`,
		`{"url": "http://shop.test?c", "method": "HEAD"}`:                    `200 "HEAD false shop.test /?c map[] "`,
		`{"url": "/a", "body": "tea"}`:                                       `200 "POST false localhost:8081 /a map[] tea"`,
		`{"url": "/a", "headers": {"host": "shop.test", "x-store": " eu "}}`: `200 "GET false shop.test /a map[X-Store:[eu]] "`,
		`{}`:                                                                   `400 a whole http`,
		`{"url": "shop.test/?hunter2"}`:                                        `400 a whole http`,
		`{"url": "/a?hunter2 b"}`:                                              `400 %20`,
		`{"url": "http://a:hunter2@shop.test/"}`:                               `400 Authorization header`,
		`{"url": "/", "method": "GET hunter2"}`:                                `400 one word`,
		`{"url": "/", "headers": {"A: hunter2": ""}}`:                          `400 a name`,
		`{"url": "/", "headers": {"A": "hunter2\n"}}`:                          `400 line break`,
		`{"url": "/", "headers": {"Host": "a/hunter2"}}`:                       `400 host is malformed`,
		`{"url": "/", "header": {}}`:                                           `400 unknown field`,
		`{"url": "/", "headers": {"A": "` + strings.Repeat("a", 1<<20) + `"}}`: `400 1 MiB`,
	} {
		w := call(api, "POST /v1/explain", question)
		if got := w.Body.String(); fmt.Sprint(w.Code) != want[:3] || !strings.Contains(got, want[4:]) || strings.Contains(got, "hunter2") {
			t.Errorf("%.80s: got %d %s, want %s", question, w.Code, got, want)
		}
	}
	if w := call(admin.Handler(newCache(t), admin.Config{}), "POST /v1/explain", `{"url": "/"}`); w.Code != 501 || !strings.Contains(w.Body.String(), "Config.Explain") {
		t.Errorf("without Config.Explain: %d %s", w.Code, w.Body)
	}
}
