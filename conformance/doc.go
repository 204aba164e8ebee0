// Package conformance tests the larder binary against http-cache-tests, the HTTP caching test
// suite. It has no code outside its tests; docs/conformance.md describes the method.
package conformance
