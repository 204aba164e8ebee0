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
