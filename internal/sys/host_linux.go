package sys

import (
	"fmt"
	"net"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Memory returns how many bytes of memory there are, with swap.
func Memory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // cannot fail
	return (info.Totalram + info.Totalswap) * uint64(info.Unit)
}

// NetworkStack returns a line with the id of this boot of the kernel, and then this thread's network namespace. It is
// empty without /proc.
func NetworkStack() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/thread-self/ns/net")
	return string(boot) + namespace
}

// Yield offers this thread's processor to other threads.
func Yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// HasEvents reports whether a descriptor has any of poll's events now. It makes a raw call, because an ordinary one would first
// wake the runtime's sysmon thread.
func HasEvents(fd int, events int16) (has bool, errno unix.Errno) {
	poll, noWait := unix.PollFd{Fd: int32(fd), Events: events}, unix.Timespec{}
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
		if errno != unix.EINTR {
			return n == 1, errno
		}
	}
}

func readable(fd int) bool {
	has, _ := HasEvents(fd, unix.POLLIN)
	return has
}

// Preemptions counts the times that this thread has lost its processor while it could still run.
func Preemptions() int {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_THREAD, &usage) // cannot fail
	return int(usage.Nivcsw)
}

// Unread returns how many bytes are in a pipe, or 0 if the kernel does not say.
func Unread(pipe int) int {
	n, _ := unix.IoctlGetUint32(pipe, unix.TIOCINQ)
	return int(n)
}

// MayReadWrite returns an error if this user may not open a file for reading and writing. It does not open the file.
func MayReadWrite(path string) error { return unix.Access(path, unix.R_OK|unix.W_OK) }

// ReadProcessMemory fills into, which must not be empty, from an address in another process.
func ReadProcessMemory(pid int, address uintptr, into []byte) error {
	local := unix.Iovec{Base: &into[0]}
	local.SetLen(len(into))
	_, err := unix.ProcessVMReadv(pid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: address, Len: len(into)}}, 0)
	return err
}

// DescribePeer names the process at the other end of a socket, as this one's namespaces number it.
func DescribePeer(socket *net.UnixConn) string {
	peer := &unix.Ucred{}
	_ = WithFD(socket, func(fd int) (err error) { // fails only if it is closed
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	return fmt.Sprintf("pid %d, uid %d", peer.Pid, peer.Uid)
}

// RefuseDescriptors keeps those who will connect to a Unix socket from passing any, since closing one can block.
func RefuseDescriptors(socket int) {
	_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PASSRIGHTS, 0) // fails only before Linux 6.16
}
