package testserver

import (
	"slices"
	"strconv"
)

// Slots is the number of hash slots in a Redis Cluster.
const Slots = 16384

// Cluster is a Redis Cluster of three primaries.
type Cluster struct {
	// URL is redis://NODE1?addr=NODE2&addr=NODE3.
	URL   string
	Nodes []*Redis

	owners [Slots]int
}

// StartCluster starts a cluster whose slots are all served. The arguments are for each node.
func StartCluster(t T, args ...string) *Cluster {
	t.Helper()
	const size = 3
	c := &Cluster{}
	for i := range size {
		bus := Port(t) // The default, the port plus 10,000, may be taken.
		node := StartRedis(t, slices.Concat([]string{"--cluster-enabled", "yes", "--cluster-port", bus}, args)...)
		first, end := i*Slots/size, (i+1)*Slots/size
		node.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(first), strconv.Itoa(end-1))
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		for slot := first; slot < end; slot++ {
			c.owners[slot] = i
		}
		for _, other := range c.Nodes {
			other.Do("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
		}
		c.Nodes = append(c.Nodes, node)
	}
	for _, node := range c.Nodes {
		node.await("cluster_state:ok", "CLUSTER", "INFO")
	}
	c.URL = urlOf(c.Nodes)
	return c
}

// Slot returns the slot of a key.
func (c *Cluster) Slot(key string) int {
	c.Nodes[0].t.Helper()
	return int(c.Nodes[0].Do("CLUSTER", "KEYSLOT", key).(int64))
}

// Owner returns the node that serves a slot.
func (c *Cluster) Owner(slot int) *Redis { return c.Nodes[c.owners[slot]] }

// MoveSlot moves a slot and its keys to the next node, as redis-cli does. The functions in
// midway are called when the keys have moved and the slot has not, so that clients get ASK.
func (c *Cluster) MoveSlot(slot int, midway ...func()) {
	from := c.Owner(slot)
	from.t.Helper()
	c.owners[slot] = (c.owners[slot] + 1) % len(c.Nodes)
	to, number := c.Owner(slot), strconv.Itoa(slot)
	toID := to.Do("CLUSTER", "MYID").(string)

	to.Do("CLUSTER", "SETSLOT", number, "IMPORTING", from.Do("CLUSTER", "MYID").(string))
	from.Do("CLUSTER", "SETSLOT", number, "MIGRATING", toID)
	for {
		keys := from.Do("CLUSTER", "GETKEYSINSLOT", number, "100").([]any)
		if len(keys) == 0 {
			break
		}
		migrate := []string{"MIGRATE", "127.0.0.1", to.port, "", "0", strconv.FormatInt(patience.Milliseconds(), 10)}
		if to.Auth != nil {
			migrate = append(migrate, "AUTH", to.Auth[0])
		}
		migrate = append(migrate, "KEYS")
		for _, key := range keys {
			migrate = append(migrate, key.(string))
		}
		from.Do(migrate...)
	}
	for _, f := range midway {
		f()
	}
	// The new owner must know first, or the two would send clients to each other.
	for _, node := range slices.Concat([]*Redis{to, from}, c.Nodes) {
		node.Do("CLUSTER", "SETSLOT", number, "NODE", toID)
	}
	// A node takes a slot by raising its epoch above those it knows. Unless all have heard of
	// that before the next move, an old claim can win over a new one.
	epoch := "cluster_current_epoch:" + field(to.Do("CLUSTER", "INFO"), "cluster_current_epoch") + "\r"
	for _, node := range c.Nodes {
		node.await(epoch, "CLUSTER", "INFO")
	}
}
