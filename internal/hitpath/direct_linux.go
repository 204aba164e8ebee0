//go:build amd64 || arm64

package hitpath

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// direct is the way to a plain TCP socket that costs two system calls per hit.
// Through net.Conn there is a third, a read that finds nothing yet, and each
// goes through the file layer and tells the scheduler that it may block.
type direct struct {
	raw syscall.RawConn
	// fd is the socket's descriptor, while inside is set.
	fd     uintptr
	inside bool
}

func (d *direct) open(c net.Conn) {
	if tcp, ok := c.(*net.TCPConn); ok {
		d.raw, _ = tcp.SyscallConn() // without it, the portable way is taken
	}
}

// receive stays inside one RawConn.Read for as long as it waits between reads.
// Each new one forgets that the socket was reported readable, so it would have to
// try a read before it could wait. It leaves rather than read twice in a row:
// closing the socket blocks until then, and a pipelining client may never pause.
func (c *conn) receive() (err error) {
	d := &c.direct
	if d.raw == nil {
		return c.receivePortably()
	}
	d.inside = true
	defer func() { d.inside = false }()
	waitErr := d.raw.Read(func(fd uintptr) (done bool) {
		d.fd = fd
		space, wasBusy := c.space(), c.waiting == forNextHit
		n, _, errno := syscall.RawSyscall6(syscall.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&space[0])), uintptr(len(space)), 0, 0, 0)
		switch {
		case errno == syscall.EAGAIN:
			return false
		case errno == syscall.EINTR:
		case errno != 0:
			err = &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("recvfrom", errno)}
		case n == 0:
			err = io.EOF
		default:
			c.received(int(n))
			// A short read emptied the socket, and new bytes raise a new event. An end
			// of input that came with these bytes raises none, and is found when the
			// short while's deadline passes.
			emptied := int(n) < len(space) && wasBusy && c.waiting == forNextHit
			return !emptied || !c.wantsMore()
		}
		return true
	})
	if waitErr != nil {
		// net/http closes quietly only on an error that says it came from a read.
		return &net.OpError{Op: "read", Net: "tcp", Err: waitErr}
	}
	return err
}

// maxDirect bounds the time for which a thread is in the kernel without the scheduler knowing.
const maxDirect = 256 << 10

func (c *conn) send(head, body []byte) error {
	if !c.direct.inside || len(body) > maxDirect {
		return c.sendPortably(head, body)
	}
	var n uintptr
	var errno syscall.Errno
	if len(body) <= maxJoined {
		// Copying a small body is cheaper than having the kernel gather two parts.
		c.out = head
		c.out = append(c.out, body...)
		head, body = c.out, nil
		n, _, errno = syscall.RawSyscall6(syscall.SYS_SENDTO, c.direct.fd, uintptr(unsafe.Pointer(&head[0])), uintptr(len(head)), syscall.MSG_NOSIGNAL, 0, 0)
	} else {
		parts := [2]syscall.Iovec{{Base: &head[0], Len: uint64(len(head))}, {Base: &body[0], Len: uint64(len(body))}}
		message := syscall.Msghdr{Iov: &parts[0], Iovlen: 2}
		n, _, errno = syscall.RawSyscall(syscall.SYS_SENDMSG, c.direct.fd, uintptr(unsafe.Pointer(&message)), syscall.MSG_NOSIGNAL)
	}
	sent := int(n)
	if errno != 0 {
		sent = 0 // the portable way waits for room, or reports the error
	}
	if sent == len(head)+len(body) {
		return nil
	}
	return c.sendPortably(head[min(sent, len(head)):], body[max(0, sent-len(head)):])
}
