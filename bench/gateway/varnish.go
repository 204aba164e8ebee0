//go:build linux

package main

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

const varnishVCL = `vcl 4.1;

backend origin {
	.host = "%s";
	.port = "%s";
}
%s`

// defaultVCL is for the scenarios with no rules of their own.
const defaultVCL = `
sub vcl_recv {
	# The built-in VCL would pass every request that has an analytics cookie.
	unset req.http.Cookie;
}

sub vcl_backend_response {
	# Hit-for-pass: the built-in hit-for-miss makes a new object for each request.
	if (beresp.http.Cache-Control ~ "no-store") {
		return (pass(1h));
	}
	if (beresp.http.Content-Type ~ "^(text/|application/json)") {
		set beresp.do_gzip = true;
	}
}
`

// varnishUnloggedTags are the records written for every request. The other
// servers keep no access log either.
var varnishUnloggedTags = strings.Fields(`
	ReqStart ReqMethod ReqURL ReqProtocol ReqHeader ReqUnset ReqAcct
	RespProtocol RespStatus RespReason RespHeader RespUnset
	BereqMethod BereqURL BereqProtocol BereqHeader BereqUnset BereqAcct
	BerespProtocol BerespStatus BerespReason BerespHeader BerespUnset
	BackendOpen BackendClose Fetch_Body Filters Hit HitPass Length Link Storage
	Timestamp TTL VCL_call VCL_return VCL_use ExpKill
	H2RxHdr H2RxBody H2TxHdr H2TxBody`)

func prepareVarnish(at site) ([]string, error) {
	host, port, err := net.SplitHostPort(at.rig.origin.addr)
	if err != nil {
		return nil, err
	}
	vcl := filepath.Join(at.dir, "default.vcl")
	if err := os.WriteFile(vcl, fmt.Appendf(nil, varnishVCL, host, port, cmp.Or(at.scenario.rules.vcl, defaultVCL)), 0o644); err != nil {
		return nil, err
	}
	return []string{
		varnishProgram.path(),
		// A jail changes user, which clears the parent-death signal.
		"-j", "none",
		"-F",
		"-T", "none",
		"-a", at.addr,
		"-f", vcl,
		"-n", filepath.Join(at.dir, "state"),
		"-s", fmt.Sprintf("malloc,%d", at.rig.budget),
		"-p", "feature=+http2",
		// The default pools measured as fast as larger ones. The longer queue keeps a
		// burst of HTTP/2 streams from being refused while they grow.
		"-p", fmt.Sprintf("thread_queue_limit=%d", connections*streamsPerConnection),
		"-p", "vsl_mask=-" + strings.Join(varnishUnloggedTags, ",-"),
	}, nil
}
