// Package edge keeps CDNs in step with a cache.
package edge
