// Command mesh runs a GraphQL service over a rate-limited REST backend, behind the gateway, behind Varnish.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	s := settings{webhookSecret: cmp.Or(os.Getenv("WEBHOOK_SECRET"), rand.Text()), log: os.Stderr}
	flag.StringVar(&s.backendURL, "backend", "", "the URL of a REST backend, in place of the stand-in; set WEBHOOK_SECRET too")
	flag.StringVar(&s.larder, "larder", "", "the gateway's binary; by default it is built")
	flag.StringVar(&s.varnish, "varnish", "127.0.0.1:6081", "Varnish's address")
	flag.StringVar(&s.gateway, "gateway", "127.0.0.1:8080", "the gateway's address")
	flag.StringVar(&s.admin, "admin", "127.0.0.1:8081", "the address of the gateway's dashboard")
	flag.StringVar(&s.service, "service", "127.0.0.1:4000", "the GraphQL service's address")
	flag.StringVar(&s.standIn, "stand-in", "127.0.0.1:4001", "the stand-in backend's address")
	flag.StringVar(&s.redis, "redis", "127.0.0.1:4002", "the address for a Redis of its own")
	flag.Parse()
	s.varnishd, s.redisServer = installed("varnishd"), installed("redis-server")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s, func(front string) {
		fmt.Printf("The shop is at %s/graphql, and the dashboard at http://%s. Ctrl-C stops it all.\n", front, s.admin)
	})
	if stop(); err != nil {
		log.Fatal(err)
	}
}
