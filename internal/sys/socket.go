package sys

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// SocketPair returns connected Unix sockets: one for Go's poller, and a blocking one for another process.
func SocketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // macOS cannot make a socket that closes on exec in one step
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	CloseOnExec(fds[0])
	CloseOnExec(fds[1])
	SetNonblock(fds[0])
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// IsStreamSocket reports whether fd is a socket of the type SOCK_STREAM.
func IsStreamSocket(fd int) bool {
	kind, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return err == nil && kind == unix.SOCK_STREAM
}

// DupSocket returns a non-blocking, close-on-exec duplicate. Closing conn then takes the socket away from Go's poller, whose
// threads would otherwise wake for all that arrives.
func DupSocket(conn net.Conn) (fd int, err error) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return -1, fmt.Errorf("a %T has no descriptor", conn)
	}
	err = WithFD(socket, func(original int) (err error) {
		fd, err = Dup(original, 0) // it shares the non-blocking mode that package net has set
		return err
	})
	if err != nil {
		return -1, err
	}
	return fd, nil
}

// Send is send(2) without SIGPIPE.
func Send(socket int, b []byte) error { return unix.Send(socket, b, unix.MSG_NOSIGNAL) }

// CloseWrite shuts a socket down for writing. It fails only if the peer is gone.
func CloseWrite(socket int) error { return unix.Shutdown(socket, unix.SHUT_WR) }

// ResetOnClose makes closing a TCP socket reset the connection and discard unsent output.
func ResetOnClose(socket int) {
	_ = unix.SetsockoptLinger(socket, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // fails only if it has ended
}

// SendFDs writes one byte with descriptors attached. It never cuts into another goroutine's Write.
func SendFDs(socket syscall.Conn, b byte, fds ...int) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := raw.Write(func(fd uintptr) (done bool) {
		err = unix.Sendmsg(int(fd), []byte{b}, unix.UnixRights(fds...), nil, 0)
		return !errors.Is(err, unix.EAGAIN)
	})
	return cmp.Or(waitErr, err)
}

// ReadFDs reads into b, and returns up to most attached descriptors. The kernel closes any others.
func ReadFDs(conn *net.UnixConn, b []byte, most int) (n int, fds []int, err error) {
	control := make([]byte, unix.CmsgLen(4*most))
	n, controlLen, _, _, err := conn.ReadMsgUnix(b, control)
	return max(n, 0), parseFDs(control[:controlLen]), err
}

func parseFDs(control []byte) (fds []int) {
	if messages, _ := unix.ParseSocketControlMessage(control); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return fds
}

// HasCaller reports whether a connection waits at a listener of package net.
func HasCaller(listener net.Listener) (has bool) {
	_ = WithFD(listener.(syscall.Conn), func(fd int) error { // fails only if it is closed
		events, err := poll(fd, unix.POLLIN, 0)
		has = events&unix.POLLIN != 0
		return err
	})
	return has
}

// A StackID identifies a network stack. Processes with the same one share their loopback interface.
type StackID [16]byte

// OwnStackID is the same for all processes without /proc.
func OwnStackID() StackID {
	sum := sha256.Sum256([]byte(NetworkStack()))
	return StackID(sum[:])
}

// MaxSocketPath is the length of the longest path of a Unix socket.
const MaxSocketPath = len(unix.RawSockaddrUnix{}.Path) - 1

// ListenUnix gives a socket's file its mode before anybody can connect, and refuses descriptors. Closing the listener leaves the file.
func ListenUnix(path string, mode fs.FileMode) (net.Listener, error) {
	syscall.ForkLock.RLock() // as in SocketPair
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	RefuseDescriptors(fd)
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: path}); err != nil {
		return nil, os.NewSyscallError("bind", err)
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, err
	}
	if err := unix.Listen(fd, math.MaxUint16); err != nil { // the kernel lowers that to its limit
		return nil, os.NewSyscallError("listen", err)
	}
	return net.FileListener(file)
}
