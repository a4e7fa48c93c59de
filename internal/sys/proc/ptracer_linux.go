package proc

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Under Yama's scope 1, only a process's ancestors may use its memory, unless it names a ptracer. Then that process and
// its descendants may too.
//
// A daemon tells a rank its ptracer by making that the owner of the rank's socket (F_SETOWN). Unlike a number in a
// variable, an owner is a reference to the process. It reads as 0 in a pid namespace that cannot see the process, and
// since Linux 5.12 also once the process has gone. A socket without O_ASYNC sends its owner no SIGIO.

// OfferPtracer marks a socket for [AcceptPtracer]. The ptracer is this process's parent if that runs the same program,
// and otherwise this process.
func OfferPtracer(socket int) {
	setOwner := func(pid int) { _, _ = unix.FcntlInt(uintptr(socket), unix.F_SETOWN, pid) } // the rank does without one
	parent := os.Getppid()
	setOwner(parent)
	// Every orphan descends from process 1. And a parent that has changed meanwhile may have lost its id to a stranger.
	if parent <= 1 || !runsThisProgram(parent) || os.Getppid() != parent {
		setOwner(os.Getpid())
	}
}

func runsThisProgram(pid int) bool {
	ours, ourErr := os.Stat("/proc/self/exe")
	theirs, theirErr := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	return ourErr == nil && theirErr == nil && os.SameFile(ours, theirs)
}

// AcceptPtracer names the ptracer that was offered on a socket, if this process can see it.
func AcceptPtracer(socket int) {
	owner := func() int {
		pid, _ := unix.FcntlInt(uintptr(socket), unix.F_GETOWN, 0) // -1 after an error
		return pid
	}
	pid := owner()
	if pid <= 1 {
		return
	}
	SetPtracer(pid)
	if owner() != pid { // it has gone meanwhile, and its id may be a stranger's
		SetPtracer(0)
	}
}

// SetPtracer replaces this process's ptracer, and 0 removes it. Without Yama it does nothing.
func SetPtracer(pid int) { _ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(pid), 0, 0, 0) }
