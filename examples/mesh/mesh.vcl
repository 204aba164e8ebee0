# Include this after the backend, which is the gateway.
include "larder.vcl";

sub vcl_recv {
	# The built-in VCL would pass every request with a credential. The gateway marks private all that is
	# not for everyone, so signed-in shoppers can share the rest.
	if (req.method == "GET" && req.url ~ "^/graphql\?") {
		return (hash);
	}
}
