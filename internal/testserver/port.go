package testserver

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below the range that the kernel hands out, so that no outgoing
// connection or ":0" listener takes one before its server starts or while it is down.
const firstPort, ports = 20000, 10000

// Port reserves a free loopback TCP port until t cleans up.
func Port(t T) string {
	t.Helper()
	var failure error
	for range 100 {
		port := strconv.Itoa(firstPort + rand.IntN(ports))
		// The UDP port of the same number is the lock between test processes. The
		// kernel releases it however its holder ends.
		lock, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			failure = err
			continue
		}
		probe, err := net.Listen("tcp", loopback(port))
		if err != nil {
			lock.Close()
			failure = err
			continue
		}
		probe.Close()
		t.Cleanup(func() { lock.Close() })
		return port
	}
	t.Fatalf("no free port: %v", failure)
	return ""
}

func loopback(port string) string { return "127.0.0.1:" + port }
