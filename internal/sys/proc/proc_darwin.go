package proc

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

var errNoBinding = errors.New("macOS does not bind processes to CPUs")

// AllowedCPUs fails.
func AllowedCPUs() (Topology, error) { return Topology{}, errNoBinding }

// BindThread fails.
func BindThread([]int) error { return errNoBinding }

// WithParentDeathSignal returns attr unchanged, since macOS has no such signal.
func WithParentDeathSignal(attr *syscall.SysProcAttr, _ syscall.Signal) *syscall.SysProcAttr {
	return attr
}

// AdoptOrphans does nothing. Orphans go to launchd, and only KillSession reaches them.
func AdoptOrphans() error { return nil }

// KillChildren does nothing, since without adopted orphans KillSession reaches every child.
func KillChildren() {}

// processes returns the id of every process in sight.
func processes() (pids []int) {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all") // what it could read is all that can be had
	for i := range all {
		if pid := int(all[i].Proc.P_pid); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// KillAtEOF has a shell in a process group kill it when a pipe's last writer goes.
func KillAtEOF(pipe *os.File, group int) (undo func(), err error) {
	guard := exec.Command("/bin/sh", "-c", "trap '' TERM; read line; kill -KILL 0")
	guard.Stdin, guard.SysProcAttr = pipe, &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = guard.Process.Kill() // it may have ended
		_ = guard.Wait()
	}, nil
}

// OfferPtracer does nothing, since ranks on macOS do not use each other's memory.
func OfferPtracer(int) {}

// AcceptPtracer does nothing.
func AcceptPtracer(int) {}
