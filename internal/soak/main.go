//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/larder-cache/larder/internal/testserver"
)

func main() {
	s := settings{memory: "16MiB", reloadEvery: 5 * time.Second, out: os.Stdout}
	flag.DurationVar(&s.duration, "duration", 20*time.Minute, "how long to run; growth is judged from "+shortestTrend.String())
	flag.Uint64Var(&s.seed, "seed", uint64(rand.Uint32()), "seed of the traffic")
	flag.Parse()

	fmt.Println("seed", s.seed)
	var verdict error
	err := testserver.Run(func(t testserver.T) { verdict = soak(t, s) })
	if err = errors.Join(err, verdict); err != nil {
		fmt.Fprintf(os.Stderr, "soak: seed %d:\n%v\n", s.seed, err)
		os.Exit(1)
	}
	fmt.Println("passed")
}
