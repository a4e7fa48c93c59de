package sys

import (
	"bytes"
	"os"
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
	others := *allowed
	others.Clear(currentProcessor())
	moveWithin(&others, allowed)
}

// moveWithin needs a goroutine that is locked to its thread.
func moveWithin(some, allowed *unix.CPUSet) {
	if unix.SchedSetaffinity(0, some) == nil {
		_ = unix.SchedSetaffinity(0, allowed) // it holds the processor that the thread is on
	}
}

func currentProcessor() int {
	var current uint32
	unix.RawSyscallNoError(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	return int(current)
}

// A Home is the processor that falls to a rank when a host's ranks are dealt out over fewer processors. The zero Home is none.
//
// Each sleep, and each time that Go moves a goroutine to another thread, has the kernel place the rank anew, often beside its waker.
// Ranks that yield to each other then stay piled up for hundreds of milliseconds.
type Home struct{ processor, ranks int }

// FindHome has none for a rank that is bound, since it cannot tell which others share its processors. It knows the host's ranks from
// the variables that Hydra and volley's launcher set.
func FindHome() Home {
	rank, _ := strconv.Atoi(os.Getenv("MPI_LOCALRANKID"))
	ranks, _ := strconv.Atoi(os.Getenv("MPI_LOCALNRANKS"))
	var own, launchers unix.CPUSet
	if unix.SchedGetaffinity(0, &own) != nil || unix.SchedGetaffinity(os.Getppid(), &launchers) != nil || own != launchers {
		return Home{}
	}
	return homeIn(&own, rank, ranks)
}

func homeIn(allowed *unix.CPUSet, rank, ranks int) Home {
	count := allowed.Count()
	if count < 2 || ranks <= count || rank < 0 || rank >= ranks {
		return Home{}
	}
	processor := -1
	for range rank*count/ranks + 1 {
		for processor++; !allowed.IsSet(processor); {
			processor++
		}
	}
	return Home{processor, ranks}
}

// Return moves the caller's thread there, and leaves it free to move. It does so only while about as many threads are runnable as
// there are ranks: with other work on the host, or with many ranks asleep, the kernel knows better.
func (h Home) Return() {
	if h.ranks == 0 || currentProcessor() == h.processor {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, home unix.CPUSet
	if runnable := runnableThreads(); runnable < h.ranks-h.ranks/4 || runnable > h.ranks+h.ranks/4+1 {
		return
	}
	if unix.SchedGetaffinity(0, &allowed) == nil && allowed.IsSet(h.processor) {
		home.Set(h.processor)
		moveWithin(&home, &allowed)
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
