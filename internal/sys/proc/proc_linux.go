package proc

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// WithParentDeathSignal has the kernel send a child sig when the thread that started it ends.
func WithParentDeathSignal(attr *syscall.SysProcAttr, sig syscall.Signal) *syscall.SysProcAttr {
	attr.Pdeathsig = sig
	return attr
}

// AdoptOrphans makes this process the parent of each descendant whose own parent ends.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// processes returns the id of every process in sight.
func processes() (pids []int) {
	entries, _ := os.ReadDir("/proc") // what it could read is all that can be had
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// KillChildren kills this process's children. Their ids are safe to use until it reaps them.
func KillChildren() {
	self := strconv.Itoa(os.Getpid())
	for _, pid := range processes() {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // "pid (any name) state parent ...", or gone
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) > 1 && string(fields[1]) == self {
			Kill(pid, unix.SIGKILL)
		}
	}
}

// AllowedCPUs returns the topology of the CPUs that this process may use.
func AllowedCPUs() (Topology, error) {
	var mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &mask); err != nil {
		return Topology{}, err
	}
	t := Topology{Files: os.DirFS("/sys/devices/system/cpu")}
	for cpu, count := 0, mask.Count(); len(t.CPUs) < count; cpu++ {
		if mask.IsSet(cpu) {
			t.CPUs = append(t.CPUs, cpu)
		}
	}
	return t, nil
}

// BindThread confines the calling thread, and so the processes that it starts, to cpus.
func BindThread(cpus []int) error {
	var mask unix.CPUSet
	for _, cpu := range cpus {
		mask.Set(cpu)
	}
	return unix.SchedSetaffinity(0, &mask)
}

// KillAtEOF has the kernel kill a process group when a pipe's last writer closes it. It uses the signal-driven I/O of
// fcntl(2), with SIGKILL as the signal. The group must keep the reading end open.
func KillAtEOF(pipe *os.File, group int) (undo func(), err error) {
	fd := pipe.Fd()
	for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		if _, err := unix.FcntlInt(fd, setting[0], setting[1]); err != nil {
			return nil, err
		}
	}
	return func() { _, _ = unix.FcntlInt(fd, unix.F_SETFL, 0) }, nil // fails only on a bad descriptor
}
