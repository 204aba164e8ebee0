package main

import "fmt"

// A usageError is a mistake in a command's arguments, found before anything was done.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// ExitCode implements kong.ExitCoder. Every other error ends the process with 1.
func (usageError) ExitCode() int { return 2 }
