// Package conformance tests Larder's GraphQL cache with real servers, clients and schemas. It has no code outside
// its tests, and is a module so that Larder does not depend on gqlgen. docs/conformance.md describes the method.
package conformance
