package sys

import (
	"os"

	"golang.org/x/sys/unix"
)

// MapAnonymous returns size bytes of zeros outside Go's heap.
func MapAnonymous(size int) ([]byte, error) { return mmap(-1, size, unix.MAP_PRIVATE|unix.MAP_ANON) }

func mmap(fd, size, flags int) ([]byte, error) {
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	return memory, os.NewSyscallError("mmap", err)
}

// Unmap releases a whole mapping. It ignores nil.
func Unmap(memory []byte) { unix.Munmap(memory) }

// LockLimit returns how many bytes this process may lock, unless it is privileged.
func LockLimit() int { return limit(unix.RLIMIT_MEMLOCK) }
