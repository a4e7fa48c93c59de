package shm

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/sys"
)

// This file has the transport's own system calls and uses of package unsafe. No call blocks, so those on the message
// path bypass Go's scheduler.

// Both sides fit in a segment's control area.
var _ [controlSize - 2*unsafe.Sizeof(side{})]byte

const doorbellSize = int(unsafe.Sizeof(doorbell{}))

func (b *doorbell) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(b)), doorbellSize) }

// peerPID returns the peer's id in this process's PID namespace, or 0 if it has none there.
func peerPID(socket int) int {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0
	}
	return int(peer.Pid)
}

func kill(pid int) error { return unix.Kill(pid, unix.SIGKILL) }

// sendFile passes a descriptor, attached to a fileByte.
func sendFile(socket, fd int) error {
	return unix.Sendmsg(socket, []byte{fileByte}, unix.UnixRights(fd), nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// sendWakeByte ignores failure: then the peer has unread bytes to wake it already, or is gone.
func sendWakeByte(socket int) {
	var b byte
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(socket), uintptr(unsafe.Pointer(&b)), 1, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
}

// receiveBytes reads some bytes, and returns the last with the descriptor that came with it, or -1.
// The end of the stream is EPIPE.
func receiveBytes(socket int) (last byte, fd int, errno unix.Errno) {
	var data [64]byte
	var control struct {
		unix.Cmsghdr
		fd int32
	}
	part := unix.Iovec{Base: &data[0]}
	part.SetLen(len(data))
	message := unix.Msghdr{Iov: &part, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&control))}
	message.SetControllen(unix.CmsgLen(4)) // room for one, so that the kernel closes any others
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(socket), uintptr(unsafe.Pointer(&message)), unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	switch {
	case errno != 0:
		return 0, -1, errno
	case n == 0:
		return 0, -1, unix.EPIPE
	case control.Len == 0 || control.Type != unix.SCM_RIGHTS:
		return data[n-1], -1, 0
	}
	return data[n-1], int(control.fd), 0
}

// connected reports whether the peer still holds its end. A process's descriptors close before its
// pid is free, so until then the pid is the peer's.
func connected(socket int) bool {
	hungUp, errno := sys.HasEvents(socket, unix.POLLRDHUP)
	return errno == 0 && !hungUp
}

// The directions of crossCopy.
const readPeer, writePeer = unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV

// crossCopy copies local, which is not empty, from or to an address in another process.
func crossCopy(call uintptr, pid int, local []byte, address uint64) unix.Errno {
	here, there := unix.Iovec{Base: &local[0]}, unix.RemoteIovec{Base: uintptr(address), Len: len(local)}
	here.SetLen(len(local))
	n, _, errno := unix.RawSyscall6(call, uintptr(pid), uintptr(unsafe.Pointer(&here)), 1, uintptr(unsafe.Pointer(&there)), 1, 0)
	if errno == 0 && int(n) != len(local) {
		return unix.EFAULT
	}
	return errno
}
