// Command gateway measures Larder's gateway against Varnish, nginx and a bare
// socket, and prints the results as Markdown. Run it from bench/:
//
//	go run ./gateway
//	go run ./gateway -scenarios hit,miss -servers larder,varnish -rounds 3 -duration 1s
//	go run ./gateway -scenarios memory
//
// The server under test has one core; the load generator and the origin share
// another. Servers take turns, so that a noisy moment does not land on one of
// them alone. A round counts only if the origin saw as many requests as the
// scenario intends and the load generator saw no errors.
//
// It needs Linux, two cores, and the programs varnishd, nginx, wrk, h2load and
// taskset. Everything listens on loopback.
package main
