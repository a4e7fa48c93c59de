package sys

import (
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
