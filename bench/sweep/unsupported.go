//go:build !linux

package main

import "log"

func main() { log.Fatal("sweep: this benchmark needs Linux: it reads /proc") }
