// Package vendortest holds the tests that every hosted CDN must pass, against the servers of internal/testcdn.
package vendortest
