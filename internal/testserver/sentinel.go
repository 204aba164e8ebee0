package testserver

import (
	"fmt"
	"strings"
)

// MasterSet is the name under which sentinels know their primary.
const MasterSet = "larder"

// Sentinel is a primary, a replica and the three sentinels that watch them.
type Sentinel struct {
	// URL is redis://SENTINEL1?master_set=NAME&addr=SENTINEL2&addr=SENTINEL3.
	URL string
	// Primary and Replica change places in Failover.
	Primary, Replica *Redis
	Sentinels        []*Redis
}

// StartSentinel starts a group that is ready to fail over. The arguments are for the primary and the replica.
func StartSentinel(t T, args ...string) *Sentinel {
	t.Helper()
	s := &Sentinel{Primary: StartRedis(t, args...), Replica: StartRedis(t, args...)}
	s.Replica.Do("REPLICAOF", "127.0.0.1", s.Primary.port)
	s.Replica.await("master_link_status:up", "INFO", "replication")
	for range 3 {
		s.Sentinels = append(s.Sentinels, newRedis(t))
	}
	for i, r := range s.Sentinels {
		r.args = append([]string{r.write("sentinel.conf", s.config(i)), "--sentinel"}, r.args...)
		r.start()
	}
	s.URL = urlOf(s.Sentinels, "master_set="+MasterSet)
	s.awaitReady()
	return s
}

// config names the other sentinels, which would take seconds to find each other.
func (s *Sentinel) config(self int) string {
	var b strings.Builder
	fmt.Fprintf(&b, "sentinel myid %040d\n", self+1)
	fmt.Fprintf(&b, "sentinel monitor %s 127.0.0.1 %s 2\n", MasterSet, s.Primary.port)
	// Any quicker, and a busy machine gets failovers that nobody asked for.
	fmt.Fprintf(&b, "sentinel down-after-milliseconds %s 1500\n", MasterSet)
	fmt.Fprintf(&b, "sentinel failover-timeout %s 3000\n", MasterSet)
	if auth := s.Primary.Auth; auth != nil {
		fmt.Fprintf(&b, "sentinel auth-pass %s %q\n", MasterSet, auth[0])
	}
	for i, other := range s.Sentinels {
		if i != self {
			fmt.Fprintf(&b, "sentinel known-sentinel %s 127.0.0.1 %s %040d\n", MasterSet, other.port, i+1)
		}
	}
	return b.String()
}

// Failover kills the primary, unless the caller has, and waits until the replica has taken
// its place. It then starts the old one as the replica, so that there are never two primaries.
func (s *Sentinel) Failover() {
	s.Primary.t.Helper()
	s.Primary.Kill()
	s.Primary, s.Replica = s.Replica, s.Primary
	for _, r := range s.Sentinels {
		r.await(" "+s.Primary.port+"]", "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterSet)
	}
	s.Replica.Restart("--replicaof", "127.0.0.1", s.Primary.port)
	s.Replica.await("master_link_status:up", "INFO", "replication")
	s.awaitReady()
}

func (s *Sentinel) awaitReady() {
	s.Primary.t.Helper()
	for _, r := range s.Sentinels {
		r.await("flags master ", "SENTINEL", "MASTER", MasterSet)
		r.await("flags slave ", "SENTINEL", "REPLICAS", MasterSet)
		r.await("master-link-status ok", "SENTINEL", "REPLICAS", MasterSet)
		r.await("OK 3 usable", "SENTINEL", "CKQUORUM", MasterSet)
	}
}
