// Package protect keeps a panic in the application's code from ending a goroutine of the cache's.
package protect

import "fmt"

// Call returns f's error, or its panic as one.
func Call(f func() error) (err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v", panicked)
		}
	}()
	return f()
}
