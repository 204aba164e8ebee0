//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "gateway: this benchmark needs Linux: it pins cores with taskset and reads /proc")
	os.Exit(1)
}
