package sys

import "golang.org/x/sys/unix"

// Memory returns how many bytes of memory there are.
func Memory() uint64 {
	size, _ := unix.SysctlUint64("hw.memsize") // always there
	return size
}

// Available estimates how many more bytes this process can use. The system swaps to make room.
func Available() uint64 { return Memory() }
