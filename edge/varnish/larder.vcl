# Lets Larder purge this Varnish by tag. Include it before your own subroutines.
import xkey;

# The addresses of the machines that run Larder.
acl larder_purgers {
	"127.0.0.1";
	"::1";
}

sub vcl_recv {
	if (req.method == "PURGE") {
		# A second address means that a proxy, such as a TLS terminator, has passed on a visitor's request.
		if (client.ip !~ larder_purgers || req.http.X-Forwarded-For ~ ",") {
			return (synth(403, "Not in larder_purgers"));
		}
		if (req.http.xkey) {
			return (synth(200, "Purged " + xkey.purge(req.http.xkey)));
		}
		if (req.http.xkey-softpurge) {
			return (synth(200, "Expired " + xkey.softpurge(req.http.xkey-softpurge)));
		}
		return (synth(400, "No xkey or xkey-softpurge header"));
	}
}

sub vcl_deliver {
	unset resp.http.xkey;
}
