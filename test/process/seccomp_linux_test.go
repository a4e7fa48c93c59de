package process_test

import (
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
)

// refuse makes two system calls fail in every thread, as a container's filter does.
func refuse(errno syscall.Errno, first, second int) error {
	const ifEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: ifEqual, K: uint32(first), Jt: 2},
		{Code: ifEqual, K: uint32(second), Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, got := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); got != 0 {
		return fmt.Errorf("seccomp: %w", got)
	}
	if _, _, got := unix.Syscall6(uintptr(first), 0, 0, 0, 0, 0, 0); got != errno {
		return fmt.Errorf("the filter has no effect: %w", got)
	}
	return nil
}

func TestSingleCopyRefused(t *testing.T) {
	t.Parallel()
	const read, write = unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV
	moments := map[string]func(a, b *rank, install func()){
		"from the start": func(_, _ *rank, install func()) { install() },
		"after a transfer": func(a, b *rank, install func()) {
			talk(a, b, "shm")
			install()
		},
		"in mid-transfer": func(a, b *rank, install func()) {
			talk(a, b, "shm")
			for _, r := range []*rank{a, b} {
				r.do("isend", 1-r.number, 16<<20)
			}
			b.post("recv", 0, 16<<20)
			a.do("irecv", 1, 16<<20)
			a.do("signal-on-arrival", a.PID(), 0)
			install()
			b.succeeds()
			all([]*rank{a, b}, "wait")
		},
	}
	for name, calls := range map[string][2]int{"both": {read, write}, "readv": {read, read}, "writev": {write, write}} {
		for _, errno := range []syscall.Errno{unix.EPERM, unix.ENOSYS} {
			for moment, prepare := range moments {
				t.Run(fmt.Sprint(name, " ", unix.ErrnoName(errno), " ", moment), func(t *testing.T) {
					ranks := paths[0].start(t, 2, "VOLLEY_VERBOSE=on")
					a, b := ranks[0], ranks[1]
					prepare(a, b, func() { a.do("refuse", int(errno), calls[0], calls[1]) })
					talk(a, b, "shm")
					if calls[0] == read {
						// A sender may do all the copying itself, so only a stopped one forces a read.
						b.do("isend", 0, 4<<20)
						b.stop()
						a.do("irecv", 1, 4<<20)
						a.cannot(volley.ErrPending, "wait-briefly")
						b.resume()
						all(ranks, "wait")
					}
					talk(a, b, "shm")
					for _, r := range ranks {
						log := r.exit()
						require.LessOrEqual(t, strings.Count(log, "single copy"), 1, log)
						require.NotRegexp(t, "level=(INFO|WARN|ERROR)", log)
						if r == a && calls[0] == read {
							require.Contains(t, log, "single copy")
						}
					}
				})
			}
		}
	}
}
