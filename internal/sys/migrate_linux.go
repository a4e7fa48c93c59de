package sys

import (
	"bytes"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Migrate is for a thread that shares its processor. It moves it to another that it may use, if one of them must be idle.
//
// The kernel can take many milliseconds to do that by itself. In a virtual machine, sleeping does not help: a wake-up
// passes over an idle processor that the host has descheduled.
func Migrate() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 {
		return
	}
	if runnable := runnableThreads(); runnable >= 2 && runnable <= allowed.Count() {
		leaveProcessor(&allowed)
	}
}

func leaveProcessor(allowed *unix.CPUSet) {
	var current uint32
	unix.RawSyscallNoError(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	others := *allowed
	others.Clear(int(current))
	if unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, allowed) // it holds the processor that the thread is on
	}
}

var loadavgPath = []byte("/proc/loadavg\x00")

// runnableThreads counts those of the whole host, or returns 0. Its calls are raw, so that it allocates nothing and wakes
// no thread of the runtime.
func runnableThreads() int {
	fd, _, errno := unix.RawSyscall(unix.SYS_OPENAT, 0, uintptr(unsafe.Pointer(&loadavgPath[0])), unix.O_RDONLY|unix.O_CLOEXEC)
	if errno != 0 {
		return 0
	}
	var text [64]byte
	_, _, _ = unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&text)), uintptr(len(text)))
	_, _, _ = unix.RawSyscall(unix.SYS_CLOSE, fd, 0, 0)
	return parseRunnable(text[:])
}

// parseRunnable returns the 3 of "0.20 0.18 0.12 3/80 11206", or 0.
func parseRunnable(loadavg []byte) int {
	before, _, _ := bytes.Cut(loadavg, []byte("/"))
	n, err := strconv.ParseUint(string(before[bytes.LastIndexByte(before, ' ')+1:]), 10, 31)
	if err != nil {
		return 0
	}
	return int(n)
}
