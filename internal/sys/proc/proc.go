// Package proc has the system calls with which a launcher signals, reaps and confines processes.
package proc

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Kill is kill(2): a negative pid names a process group, and 0 this process's own. It ignores errors, since
// the target may have just ended, or may belong to another user.
func Kill(pid int, sig syscall.Signal) { _ = unix.Kill(pid, sig) }

// GroupExists reports whether a process group has a member that this process may signal.
func GroupExists(group int) bool { return unix.Kill(-group, 0) == nil }

// KillSession kills the members of a session, except this process.
func KillSession(session int) {
	seen := map[int]bool{os.Getpid(): true}
	for found := true; found; { // a member may fork between being listed and being killed
		found = false
		for _, pid := range processes() {
			if sid, err := unix.Getsid(pid); err == nil && sid == session && !seen[pid] {
				seen[pid], found = true, true
				Kill(pid, unix.SIGKILL)
			}
		}
	}
}

// Reap collects one child that has ended, without waiting. The pid is not positive if there is none, and
// the error is ECHILD if no child is left.
func Reap() (pid int, status syscall.WaitStatus, err error) {
	pid, err = syscall.Wait4(-1, &status, unix.WNOHANG, nil)
	return pid, status, err
}

// InBackground reports whether file is this process's terminal, with another process group in the foreground.
func InBackground(file *os.File) bool {
	foreground, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground != syscall.Getpgrp()
}

// SignalName returns a name such as "SIGTERM", which unlike the number is the same on every system.
func SignalName(sig syscall.Signal) string { return unix.SignalName(sig) }

// SignalByName undoes SignalName.
func SignalByName(name string) syscall.Signal { return unix.SignalNum(name) }
