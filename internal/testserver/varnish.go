package testserver

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// VarnishServer is one varnishd. A response that it had cached has two numbers in X-Varnish.
type VarnishServer struct {
	*server
	// URL is http://Addr.
	URL string
}

// Varnish starts varnishd with edge/varnish/larder.vcl, in front of backends that take turns.
func Varnish(t T, backendURLs ...string) *VarnishServer {
	t.Helper()
	// Not embedded there: that package imports the root, whose own tests import this one.
	_, self, _, _ := runtime.Caller(0)
	vcl, err := os.ReadFile(filepath.Join(filepath.Dir(self), "../../edge/varnish/larder.vcl"))
	must(t, err)
	return VarnishWith(t, string(vcl), backendURLs...)
}

// VarnishWith is Varnish with other VCL in place of larder.vcl.
func VarnishWith(t T, vcl string, backendURLs ...string) *VarnishServer {
	t.Helper()
	v := &VarnishServer{server: newServer(t, find(t, "varnishd", "/usr/sbin"), os.Kill)}
	// Its child would outlive a manager that was killed alone, and asking it to stop takes a second.
	t.Cleanup(func() {
		if v.process != nil {
			v.Kill()
		}
	})
	v.URL = "http://" + v.Addr
	var backends, added string
	for i, backend := range backendURLs {
		u, err := url.Parse(backend)
		must(t, err)
		backends += fmt.Sprintf("backend b%d { .host = %q; .port = %q; }\n", i, u.Hostname(), u.Port())
		added += fmt.Sprintf("\tturns.add_backend(b%d);\n", i)
	}
	v.args = []string{
		"-j", "none", // a jail changes user, which clears the parent-death signal
		"-F", "-T", "none", "-a", v.Addr, "-n", filepath.Join(v.Dir, "state"), "-s", "malloc,64m",
		"-p", "vsl_space=1m", "-p", "thread_pool_min=20",
		"-f", v.write("main.vcl", fmt.Sprintf(varnishVCL, backends, v.write("larder.vcl", vcl), added)),
	}
	v.ping = func() error {
		client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
		response, err := client.Get(v.URL + "/testserver-ping")
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	v.start()
	return v
}

const varnishVCL = `vcl 4.1;
import directors;
%s
include %q;

sub vcl_init {
	new turns = directors.round_robin();
%s}

sub vcl_recv {
	if (req.url == "/testserver-ping") {
		return (synth(200));
	}
	set req.backend_hint = turns.backend();
}
`
