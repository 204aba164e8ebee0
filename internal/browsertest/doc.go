// Package browsertest has no code but its tests, which use Larder through headless Chromium.
package browsertest
