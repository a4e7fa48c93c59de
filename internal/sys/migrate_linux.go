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
// the variables that Hydra and volley's launcher set. If they count more ranks than the job has, they were inherited from another job.
func FindHome(jobSize int) Home {
	rank, err := strconv.Atoi(os.Getenv("MPI_LOCALRANKID"))
	ranks, _ := strconv.Atoi(os.Getenv("MPI_LOCALNRANKS"))
	var own, launchers unix.CPUSet
	if err != nil || ranks > jobSize || unix.SchedGetaffinity(0, &own) != nil {
		return Home{}
	}
	home := homeIn(&own, rank, ranks)
	if !home.Exists() {
		return Home{}
	}
	if pid := launcher(); pid == 0 || unix.SchedGetaffinity(pid, &launchers) != nil || own != launchers {
		return Home{}
	}
	return home
}

// launcher returns the parent of this process group's leader, or 0. This process's own parent may be a wrapper, which is bound as it is.
func launcher() (pid int) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(unix.Getpgrp()) + "/stat") // "pid (any name) state parent ...", or gone
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
		pid, _ = strconv.Atoi(string(fields[1]))
	}
	return pid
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

// Exists reports whether h is not the zero Home.
func (h Home) Exists() bool { return h.ranks > 0 }

// Return moves the caller's thread there, if its affinity allows that, and leaves the affinity as it was.
func (h Home) Return() {
	if currentProcessor() != h.processor && h.suits(runnableThreads()) {
		moveTo(h.processor)
	}
}

// suits reports whether about as many threads are runnable as there are ranks. With other work on the host, or with many ranks asleep,
// the kernel knows better.
func (h Home) suits(runnable int) bool {
	return h.Exists() && runnable >= h.ranks-h.ranks/4 && runnable <= h.ranks+h.ranks/4+1
}

func moveTo(processor int) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, one unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) == nil && allowed.IsSet(processor) {
		one.Set(processor)
		moveWithin(&one, &allowed)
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
