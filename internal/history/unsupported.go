//go:build !linux

package main

import "log"

func main() { log.Fatal("the history checker needs Linux") }
