// Command soak runs two real gateways on a real Redis under steady, mixed traffic, and fails
// if a body is wrong or a gateway's use of memory, goroutines or descriptors grows.
// See docs/soak-and-fuzz.md.
package main
