package fdset

import (
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Detach takes a socket away from Go's poller, whose threads would otherwise wake for all that
// arrives. It returns a non-blocking, close-on-exec duplicate, and closes conn. On failure conn
// stays open.
func Detach(conn net.Conn) (fd int, err error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return -1, fmt.Errorf("a %T has no descriptor", conn)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return -1, err
	}
	// Package net has made the socket non-blocking, and a duplicate shares that.
	var dupErr error
	if err := raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return -1, err
	}
	if dupErr != nil {
		return -1, os.NewSyscallError("fcntl", dupErr)
	}
	conn.Close()
	return fd, nil
}
