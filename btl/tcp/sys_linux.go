package tcp

import (
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, so they bypass Go's scheduler and are never interrupted.

// prepare tunes a loopback connection for speed. It replaces the host's congestion control, which may pace packets by
// timer, with reno, which every user may choose.
func prepare(fd int) error {
	peer, _ := unix.Getpeername(fd)
	var ip netip.Addr
	switch peer := peer.(type) {
	case *unix.SockaddrInet4:
		ip = netip.AddrFrom4(peer.Addr)
	case *unix.SockaddrInet6:
		ip = netip.AddrFrom16(peer.Addr)
	}
	if ip.IsLoopback() {
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	}
	return nil
}

const canHurryAck = true

// hurryAck has the kernel acknowledge at once, if all input has been read. It may go back to delaying at any time.
func hurryAck(fd int) { _ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) } // fails only if the connection has

// allTransmitted reports whether the kernel has sent all that was written, at least once.
func allTransmitted(fd int) bool {
	var unsent int32
	_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCOUTQNSD, uintptr(unsafe.Pointer(&unsent)))
	return errno == 0 && unsent == 0
}

func setNoDelay(fd int, on bool) error {
	value := 0
	if on {
		value = 1
	}
	return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, value)
}

func send(fd int, b []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0))
}

func recv(fd int, b []byte) (int, error) {
	return result(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), 0, 0, 0))
}

func sendGathered(fd int, parts [3][]byte) (int, error) {
	return transfer(unix.SYS_SENDMSG, fd, []unix.Iovec{iovec(parts[0]), iovec(parts[1]), iovec(parts[2])}, unix.MSG_NOSIGNAL)
}

func recvScattered(fd int, parts [2][]byte) (int, error) {
	return transfer(unix.SYS_RECVMSG, fd, []unix.Iovec{iovec(parts[0]), iovec(parts[1])}, 0)
}

func transfer(call uintptr, fd int, vector []unix.Iovec, flags uintptr) (int, error) {
	message := unix.Msghdr{Iov: &vector[0]}
	message.SetIovlen(len(vector))
	return result(unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&message)), flags))
}

func iovec(b []byte) unix.Iovec {
	v := unix.Iovec{Base: unsafe.SliceData(b)}
	v.SetLen(len(b))
	return v
}

func result(n, _ uintptr, errno unix.Errno) (int, error) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
