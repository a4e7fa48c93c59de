package chaos_test

import (
	"os"
	"runtime"
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/modex"
)

// hangIn makes a system call wait for ever, for a supervisor that this process never becomes.
func (r *rank) hangIn(call uint32) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r.NoError(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH | unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	r.Zero(errno)
}

// stuck has rank 1 send until it takes a share of a copy, and hangs with rank 0's buffer in its hands.
func stuck(r *rank) {
	buf := make([]byte, 8<<20)
	var err error
	if r.me == 1 {
		r.hangIn(unix.SYS_PROCESS_VM_WRITEV)
		for {
			r.NoError(r.world.Send(forever, 0, 0, buf))
		}
	}
	for err == nil {
		_, err = r.world.Recv(forever, 1, 0, buf)
	}
	r.ErrorIs(err, volley.ErrProcFailed)
	r.shrink(r.world, 0)
}

func TestARankThatHangsInAPeersBufferIsKilled(t *testing.T) {
	t.Parallel()
	j := setup{transport: "shm", unlaunched: true}.start(t, 2, harness.Program("stuck"))
	defer j.logOnFailure()
	j.requireDone(0)
	assert.Contains(t, j.process(0).Wait().Stderr, "killing a failed rank")
	assert.Equal(t, -1, j.process(1).Wait().Status)
}

// A mute is a modex that cannot report failures to the launcher.
type mute struct{ modex.Modex }

// unreported has rank 2 stop. Rank 1, which watches it, tells the other ranks but not the launcher.
func unreported(r *rank) {
	r.barrier()
	if r.me == 2 {
		r.signal(unix.SIGSTOP)
	}
	_, err := r.world.Recv(forever, 2, 0, nil)
	r.ErrorIs(err, volley.ErrProcFailed)
}

func TestAStoppedRankIsKilledThoughItsAccuserIsNotHeard(t *testing.T) {
	t.Parallel()
	j := setup{transport: "shm"}.start(t, 3, harness.Program("unreported"), muteRank+"=1")
	defer j.logOnFailure()
	j.requireDone(0, 1)
}

const muteRank = "CHAOS_MUTE_RANK"

func join() (*volley.Process, error) {
	launcher, err := modex.Detect(forever)
	if err != nil {
		return nil, err
	}
	if os.Getenv(muteRank) == strconv.Itoa(launcher.Self().Rank) {
		launcher = mute{launcher}
	}
	return volley.Init(forever, volley.WithModex(launcher))
}
