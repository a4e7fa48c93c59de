package rma_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
)

// These tests need ranks that are processes: they stop them, kill them, and filter their system calls.

var programs = harness.Programs{
	"access-victim": pair(accessVictim), "receive-victim": pair(receiveVictim), "stopped-target": pair(stoppedTarget), "no-calls": pair(noCalls),
	"pending-get": pair(pendingGet), "no-descriptors": pair(noDescriptors),
}

func TestMain(m *testing.M) { harness.Main(m, programs) }

// transports are those between processes. On all but tcp, a target need not run.
var transports = []string{"shm", "tcp"}

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

type rank struct {
	*volley.Process
	*volley.Comm
	other int // the other rank's pid
	args  []string
}

func pair(program func(r *rank) error) func([]string) error {
	return func(args []string) error {
		return ranks.InJob(func(p *volley.Process) error {
			pids := make([]int, 2)
			if err := volley.Allgather(forever, p.World(), []int{os.Getpid()}, pids); err != nil {
				return err
			}
			if err := program(&rank{p, p.World(), pids[1-p.World().Rank()], args}); err != nil {
				return err
			}
			fmt.Println("done")
			return nil
		})
	}
}

func wait(r volley.Request) error {
	_, err := r.Wait(forever)
	return err
}

// signalPeer sends the signal in args, once the transfers are under way. The launcher kills a rank that has
// been stopped for failure_timeout.
func (r *rank) signalPeer() {
	signal, _ := strconv.Atoi(r.args[0])
	time.AfterFunc(20*time.Millisecond, func() { _ = unix.Kill(r.other, unix.Signal(signal)) })
}

// staysAsItIs wakes the other rank, if it still can, and sees that nothing writes to buf.
func (r *rank) staysAsItIs(buf []byte, cause error) error {
	if !errors.Is(cause, volley.ErrProcFailed) || r.Failed().Size() != 1 {
		return fmt.Errorf("%d ranks have failed, after: %w", r.Failed().Size(), cause)
	}
	clear(buf)
	_ = unix.Kill(r.other, unix.SIGCONT)
	time.Sleep(50 * time.Millisecond)
	return same(make([]byte, len(buf)), buf, "written after completion")
}

const victimSize = 2 << 20

func accessVictim(r *rank) error {
	w, err := r.NewWindow(forever, victimSize)
	if err != nil {
		return err
	}
	if r.Rank() == 1 {
		time.Sleep(time.Hour)
	}
	buf, data := make([]byte, victimSize), testenv.Noise(0, victimSize)
	err = wait(w.Put(1, 0, data))
	for r.signalPeer(); err == nil; {
		get, put := w.Get(1, 0, buf), w.Put(1, 0, data)
		err = cmp.Or(wait(get), wait(put))
	}
	_, addErr := w.FetchAdd(forever, 1, 0, 1)
	return cmp.Or(r.staysAsItIs(buf, err), r.staysAsItIs(nil, addErr), r.staysAsItIs(nil, w.Free(forever)))
}

func receiveVictim(r *rank) error {
	buf, err := r.Alloc(victimSize)
	if err != nil {
		return err
	}
	data := testenv.Noise(0, victimSize)
	for copy(buf, data); r.Rank() == 1; {
		if err := r.Send(forever, 0, 0, buf); err != nil {
			return err
		}
	}
	_, err = r.Recv(forever, 1, 0, buf)
	for r.signalPeer(); err == nil; {
		_, err = r.Recv(forever, 1, 0, buf)
	}
	return cmp.Or(r.staysAsItIs(buf, err), r.Process.Free(buf))
}

func TestAPeerIsLostInMidTransfer(t *testing.T) {
	for _, transport := range transports {
		for _, program := range []string{"access-victim", "receive-victim"} {
			for signal, timeout := range map[unix.Signal]string{unix.SIGKILL: "60s", unix.SIGSTOP: "2s"} {
				t.Run(fmt.Sprintf("%s/%s/%s", transport, program, unix.SignalName(signal)), func(t *testing.T) {
					t.Parallel()
					result := harness.Run(t, 2, fmt.Sprintf("%s %d", program, signal), "--ft", "--param", "btl="+transport, "--param", "failure_timeout="+timeout)
					assert.Equal(t, "done\n", result.Stdout, result.Stderr)
				})
			}
		}
	}
}

func stoppedTarget(r *rank) error {
	w, err := r.NewWindow(forever, long+8)
	if err != nil {
		return err
	}
	if r.Rank() == 0 {
		_, err = w.FetchAdd(forever, 1, 0, 1) // this fetches the key, and the lease
		err = cmp.Or(err, harness.Stop(r.other))
		got := make([]byte, long)
		for _, size := range []int{8, 5000, long} {
			_, addErr := w.FetchAdd(forever, 1, 0, 1)
			err = cmp.Or(err, addErr, wait(w.Put(1, 8, testenv.Noise(size, size))), wait(w.Get(1, 8, got[:size])), same(testenv.Noise(size, size), got[:size], "Get"))
		}
		_, swapErr := w.CompareSwap(forever, 1, 0, 4, 99)
		err = cmp.Or(err, swapErr, unix.Kill(r.other, unix.SIGCONT))
	}
	err = cmp.Or(err, r.Barrier(forever))
	if err == nil && r.Rank() == 1 {
		err = same(slices.Concat(binary.NativeEndian.AppendUint64(nil, 99), testenv.Noise(long, long)), w.Local(), "at the target")
	}
	return cmp.Or(err, w.Free(forever))
}

func TestAStoppedTargetIsReadAndWritten(t *testing.T) {
	for _, transport := range slices.DeleteFunc(slices.Clone(transports), func(name string) bool { return name == "tcp" }) {
		t.Run(transport, func(t *testing.T) { harness.Run(t, 2, "stopped-target", "--param", "btl="+transport).OK(t) })
	}
}

func pendingGet(r *rank) error {
	w, windowErr := r.NewWindow(forever, 8)
	buf, err := r.Alloc(8)
	if err := cmp.Or(windowErr, err); err != nil {
		return err
	}
	if r.Rank() == 0 {
		stopErr := harness.Stop(r.other)
		get := w.Get(1, 0, buf)
		if err := r.Process.Free(buf); !errors.Is(err, volley.ErrInvalid) {
			return fmt.Errorf("freeing the buffer of a Get: %w", err)
		}
		err = cmp.Or(stopErr, unix.Kill(r.other, unix.SIGCONT), wait(get))
	}
	return cmp.Or(err, r.Process.Free(buf), w.Free(forever))
}

func TestTheBufferOfAnAccessCannotBeFreed(t *testing.T) { harness.Run(t, 2, "pending-get").OK(t) }

// noDescriptors leaves neither rank room for the other's files.
func noDescriptors(r *rank) error {
	w, windowErr := r.NewWindow(forever, long)
	buf, err := r.Alloc(2 * long)
	if err := cmp.Or(windowErr, err, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: 3}), r.Barrier(forever)); err != nil {
		return err
	}
	if _, err := r.Alloc(long); !errors.Is(err, unix.EMFILE) {
		return fmt.Errorf("with no descriptor left: %w", err)
	}
	peer := 1 - r.Rank()
	copy(buf, testenv.Noise(r.Rank(), long))
	putErr := cmp.Or(wait(w.Put(peer, 0, buf[:1])), wait(w.Put(peer, 1, buf[1:long])))
	_, err = r.Sendrecv(forever, peer, 0, buf[:long], peer, 0, buf[long:])
	return cmp.Or(putErr, err, same(testenv.Noise(peer, long), buf[long:], "the message"), same(buf[long:], w.Local(), "the window"), w.Free(forever))
}

func TestDataMovesWhereFilesCannot(t *testing.T) {
	harness.Run(t, 2, "no-descriptors", "--param", "btl=shm").OK(t)
}

// forbidCrossCopy has the kernel kill the process for process_vm_readv or process_vm_writev.
func forbidCrossCopy() error {
	const ifEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: ifEqual, K: unix.SYS_PROCESS_VM_READV, Jt: 1},
		{Code: ifEqual, K: unix.SYS_PROCESS_VM_WRITEV, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_KILL_PROCESS},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errors.Join(err, errno)
	}
	return nil
}

// heapMappings counts the files of Alloc and of windows that this process has mapped, its own too.
func heapMappings() int {
	maps, _ := os.ReadFile("/proc/self/maps")
	return strings.Count(string(maps), "volley-heap")
}

func noCalls(r *rank) error {
	out, outErr := r.Alloc(long)
	in, inErr := r.Alloc(long)
	w, err := r.NewWindow(forever, 8)
	if err := cmp.Or(outErr, inErr, err, forbidCrossCopy()); err != nil {
		return err
	}
	peer := 1 - r.Rank()
	for round := range 20 {
		dst := [][]byte{in, make([]byte, long)}[round%2]
		copy(out, testenv.Noise(2*round+r.Rank(), long))
		_, err := r.Sendrecv(forever, peer, 0, out, peer, 0, dst)
		if err := cmp.Or(err, same(testenv.Noise(2*round+peer, long), dst, "round %d", round), wait(w.Put(peer, 0, out[:8]))); err != nil {
			return err
		}
	}
	if count := heapMappings(); count < 5 {
		return fmt.Errorf("%d files are mapped: not this rank's three, and the peer's window and source", count)
	}
	err = cmp.Or(r.Barrier(forever), r.Process.Free(out), r.Process.Free(in), w.Free(forever))
	for err == nil && heapMappings() > 0 {
		time.Sleep(time.Millisecond)
	}
	return cmp.Or(err, r.Barrier(forever))
}

func TestLocalPeersMapMemoryAndLetGoOfIt(t *testing.T) {
	harness.Run(t, 2, "no-calls", "--param", "btl=shm").OK(t)
}
