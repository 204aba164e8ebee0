// Command history checks promise 1, "invalidated means gone", on four real processes
// that share a real store while faults are injected. See docs/testing.md.
//
// The origin is a version number for each item, in a file that every process maps.
// A writer notes the versions that its invalidation covers, and records them as floors
// once the call has returned nil. A reader notes the floor before it reads, and an
// answer below it is a violation. No clock is involved, and no history need be kept.
package main
