// Sweep times each feature at a size n and at 10n, to show how its cost grows.
// It needs Linux, redis-server and Postgres.
//
//	go run ./sweep [-run REGEXP]
//
// It prints Markdown tables, and logs each case's figures at both sizes as it goes.
package main
