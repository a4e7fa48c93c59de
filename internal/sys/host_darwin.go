package sys

import (
	"fmt"
	"net"
	"runtime"

	"golang.org/x/sys/unix"
)

// Memory returns how many bytes of memory there are.
func Memory() uint64 {
	size, _ := unix.SysctlUint64("hw.memsize") // always there
	return size
}

// Available estimates how many more bytes this process can use. The system swaps to make room.
func Available() uint64 { return Memory() }

// NetworkStack identifies this boot of the kernel.
func NetworkStack() string {
	boot, _ := unix.Sysctl("kern.bootsessionuuid")
	return boot
}

// Yield offers the processor to other goroutines.
func Yield() { runtime.Gosched() }

// Migrate does nothing, since macOS lets no thread choose its processor.
func Migrate() {}

// A Home is none, for the same reason.
type Home struct{}

// FindHome returns none.
func FindHome(int) Home { return Home{} }

// Exists is false.
func (Home) Exists() bool { return false }

// Return does nothing.
func (Home) Return() {}

func readable(fd int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n == 1
}

// Preemptions returns 0, since macOS has no count for one thread.
func Preemptions() int { return 0 }

// Unread returns 0, since the writer of a pipe cannot ask what is in it.
func Unread(int) int { return 0 }

// DescribePeer names the process at the other end of a socket.
func DescribePeer(socket *net.UnixConn) string {
	var pid int
	_ = WithFD(socket, func(fd int) (err error) { // fails only if it is closed
		pid, err = unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
		return err
	})
	return fmt.Sprint("pid ", pid)
}

// RefuseDescriptors does nothing here.
func RefuseDescriptors(int) {}
