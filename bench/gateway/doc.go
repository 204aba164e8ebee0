// Command gateway measures Larder's gateway against Varnish, nginx and a bare
// socket, its GraphQL cache against GraphQL Yoga's, and its middleware against a
// bare net/http handler. It prints the results as Markdown. Run it from bench/:
//
//	go run ./gateway
//	go run ./gateway -scenarios hit,miss -servers larder,varnish -rounds 3 -duration 1s
//	go run ./gateway -scenarios memory
//	go run ./gateway -scenarios scopes
//	go run ./gateway -scenarios esi,esi-gzip
//	go run ./gateway -scenarios middleware-1k,middleware-100k
//	npm ci --prefix gateway/yoga && go run ./gateway -scenarios graphql
//
// Without -scenarios it runs the groups basic and memory; -help lists the rest.
//
// The server under test has one core; the load generator and the origin share
// another. Servers take turns, so that a noisy moment does not land on one of
// them alone. A round counts only if the origin saw as many requests as the
// scenario intends and the load generator saw no errors.
//
// It needs Linux, two cores, and the programs varnishd, nginx, wrk, h2load and
// taskset, and node for GraphQL. Everything listens on loopback.
package main
