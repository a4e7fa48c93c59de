package tcp

import (
	"os"

	"golang.org/x/sys/unix"
)

// macOS has no stable system call numbers, so these calls go through its C library.

func prepare(fd int) error {
	err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NOSIGPIPE, 1)
	if err == unix.EINVAL {
		return nil // the peer has reset the connection; what it sent is still to be read
	}
	return os.NewSyscallError("setsockopt", err)
}

// Without TCP_QUICKACK, neither end of a link turns Nagle's algorithm on.
const canHurryAck = false

func hurryAck(int) {}

func allTransmitted(int) bool { return false }

func setNoDelay(int, bool) error { return unix.ENOTSUP }

func send(fd int, b []byte) (int, error) { return unix.Write(fd, b) }

func recv(fd int, b []byte) (int, error) { return unix.Read(fd, b) }

func sendGathered(fd int, parts [3][]byte) (int, error) { return unix.Writev(fd, parts[:]) }

func recvScattered(fd int, parts [2][]byte) (int, error) { return unix.Readv(fd, parts[:]) }
