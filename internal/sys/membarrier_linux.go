package sys

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// The commands of membarrier(2).
const privateExpedited, registerPrivateExpedited = 1 << 3, 1 << 4

var (
	registerOnce sync.Once
	registered   atomic.Bool
)

// CanFenceThreads reports whether FenceThreads works. The first call asks for that in the background, since the kernel takes
// milliseconds.
func CanFenceThreads() bool {
	registerOnce.Do(func() {
		go func() {
			_, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, registerPrivateExpedited, 0, 0)
			registered.Store(errno == 0)
		}()
	})
	return registered.Load()
}

// FenceThreads returns once every thread of this process has passed a full fence. So they can do without one of their own.
func FenceThreads() {
	_, _, _ = unix.Syscall(unix.SYS_MEMBARRIER, privateExpedited, 0, 0) // it cannot fail after the registration
}
