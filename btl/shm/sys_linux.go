package shm

import (
	"os"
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

// A process is the peer's.
type process struct {
	pid int // in this process's PID namespace, or 0 if it has none there
	fd  int // a pidfd, or -1 if the kernel has none
}

// openPeer is called while the peer is in the handshake. So if that succeeds, the pid was still the peer's.
func openPeer(socket int) (process, error) {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || peer.Pid == 0 {
		return process{fd: -1}, nil
	}
	fd, err := unix.PidfdOpen(int(peer.Pid), 0)
	if sys.OutOfDescriptors(err) {
		return process{fd: -1}, os.NewSyscallError("pidfd_open", err)
	}
	return process{int(peer.Pid), max(fd, -1)}, nil
}

// lives reports whether the pid still names the peer. The socket says so less surely than a pidfd: it closes before
// the pid is free, unless a child of the peer holds it too.
func (p process) lives(socket int) bool {
	fd, events := p.fd, int16(unix.POLLIN)
	if fd < 0 {
		fd, events = socket, unix.POLLRDHUP
	}
	ended, errno := sys.HasEvents(fd, events)
	return errno == 0 && !ended
}

func (p process) kill() error {
	if p.fd < 0 {
		return unix.Kill(p.pid, unix.SIGKILL)
	}
	return unix.PidfdSendSignal(p.fd, unix.SIGKILL, nil, 0)
}

func (p process) close() {
	if p.fd >= 0 {
		sys.Close(p.fd)
	}
}

// sendFile passes a descriptor, attached to a fileByte.
func sendFile(socket, fd int) error {
	return unix.Sendmsg(socket, []byte{fileByte}, unix.UnixRights(fd), nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// sendWakeByte ignores failure: then the peer has unread bytes to wake it already, or is gone.
func sendWakeByte(socket int) {
	var b byte
	_, _, _ = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(socket), uintptr(unsafe.Pointer(&b)), 1, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
}

// receiveBytes reads some bytes, and returns the last with the descriptor that came with it if it wants one, or -1.
// The end of the stream is EPIPE.
func receiveBytes(socket int, wantsFD bool) (last byte, fd int, errno unix.Errno) {
	var data [64]byte
	var control struct {
		unix.Cmsghdr
		fd int32
	}
	part := unix.Iovec{Base: &data[0]}
	part.SetLen(len(data))
	message := unix.Msghdr{Iov: &part, Iovlen: 1, Control: (*byte)(unsafe.Pointer(&control))}
	if wantsFD {
		message.SetControllen(unix.CmsgLen(4)) // room for one, so that the kernel closes any others
	}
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
