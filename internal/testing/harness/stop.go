package harness

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

// Stop returns once the process has stopped.
func (p *Process) Stop() {
	p.t.Helper()
	require.NoError(p.t, Stop(p.PID()))
}

// Stop returns once a process has stopped. Sending SIGSTOP is not enough: Linux gives the signal to one
// thread, and the others run on until that one is scheduled.
func Stop(pid int) error {
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil || runtime.GOOS != "linux" {
		return err
	}
	return AwaitStop(pid)
}

// AwaitStop returns once all the threads of a process have stopped. It needs Linux's /proc.
func AwaitStop(pid int) error {
	for begun := time.Now(); time.Since(begun) < testenv.Patience; time.Sleep(time.Millisecond) {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid)) // the pattern is valid
		if threads == nil {
			return fmt.Errorf("process %d is gone", pid)
		}
		if !slices.ContainsFunc(threads, notStopped) {
			return nil
		}
	}
	return fmt.Errorf("process %d does not stop", pid)
}

func notStopped(statPath string) bool {
	stat, _ := os.ReadFile(statPath) // a thread that has ended is not listed again
	return !bytes.Contains(stat, []byte(") T "))
}
