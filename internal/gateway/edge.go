package gateway

import "github.com/larder-cache/larder/edge"

// openEdge starts to purge the file's CDNs. It must come before any middleware is made.
func (g *Gateway) openEdge() (err error) {
	if section := &g.config.file.edge; len(section.cdns) > 0 {
		section.running, err = edge.New(g.cache, section.cdns...)
	}
	return err
}

// closeEdge comes after the cache's Close, which makes the last purges.
func (g *Gateway) closeEdge() {
	if transport := g.config.file.edge.transport; transport != nil {
		transport.CloseIdleConnections()
	}
}

// SpareEdge is for a gateway that no CDN stands in front of. Without a store it has nothing
// to do with the CDNs, and yet would begin by purging them. With one it is a node like any other.
func (c *Config) SpareEdge() {
	if !c.hasStore() {
		c.file.edge.cdns = nil
	}
}
