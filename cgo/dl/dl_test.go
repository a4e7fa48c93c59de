//go:build (ofi || ucx) && linux

package dl

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/testenv"
)

type threadSignals struct {
	stack [3]uintptr // a stack_t
	mask  unix.Sigset_t
}

func signalsOfThread(t *testing.T) (s threadSignals) {
	_, _, errno := unix.RawSyscall(unix.SYS_SIGALTSTACK, 0, uintptr(unsafe.Pointer(&s.stack)), 0)
	require.Zero(t, errno)
	require.NoError(t, unix.PthreadSigmask(unix.SIG_SETMASK, nil, &s.mask))
	return s
}

var nowhere *int

func TestSignalsStayGos(t *testing.T) {
	path := filepath.Join(t.TempDir(), "librude.so")
	output, err := exec.Command(testenv.Command(t, "gcc"), "-shared", "-fPIC", "-o", path, "testdata/rude.c").CombinedOutput()
	require.NoError(t, err, "%s", output)
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, unix.SIGTERM)
	defer signal.Stop(terminated)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := signalsOfThread(t)

	var answer *int32
	require.NoError(t, Load(path, []string{"answer"}, unsafe.Pointer(&answer)))

	assert.Equal(t, before, signalsOfThread(t))
	assert.Panics(t, func() { *nowhere = 1 })
	require.NoError(t, unix.Kill(os.Getpid(), unix.SIGTERM))
	select {
	case <-terminated:
	case <-testenv.Watchdog(t).Done():
		t.Error("SIGTERM was lost")
	}

	assert.EqualValues(t, 42, *answer)
	assert.ErrorContains(t, Load(path, []string{"question"}, unsafe.Pointer(&answer)), "question")
}

func TestAMissingLibraryIsNamed(t *testing.T) {
	assert.ErrorContains(t, Load("libvolley-absent.so.1", nil, nil), "libvolley-absent.so.1")
}
