package sys

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// ReadFD is Read on a stream socket. It also returns the first attached descriptor, or -1. The kernel closes any others.
func ReadFD(socket *os.File, b []byte) (n, fd int, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, -1, err
	}
	control, controlLen := make([]byte, unix.CmsgLen(4)), 0
	waitErr := raw.Read(func(socket uintptr) (done bool) {
		n, controlLen, _, _, err = unix.Recvmsg(int(socket), b, control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
		return err != unix.EAGAIN //nolint:errorlint // an Errno
	})
	switch {
	case waitErr != nil:
		return 0, -1, waitErr
	case err != nil:
		return 0, -1, os.NewSyscallError("recvmsg", err)
	case n == 0:
		return 0, -1, io.EOF
	}
	if fds := parseFDs(control[:controlLen]); len(fds) > 0 {
		return n, fds[0], nil
	}
	return n, -1, nil
}

// HoldAddress binds a socket to an abstract address until release. If that fails, release does nothing.
func HoldAddress(address string) (release func(), inUse bool) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return func() {}, false
	}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: address}); err != nil {
		Close(fd)
		return func() {}, errors.Is(err, unix.EADDRINUSE)
	}
	return func() { Close(fd) }, false
}
