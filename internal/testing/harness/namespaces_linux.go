package harness

import (
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/testenv"
)

// Isolated is an adjustment for Start that makes new namespaces. It skips the test if that is not allowed.
func Isolated(t testing.TB, namespaces uintptr) func(*exec.Cmd) {
	t.Helper()
	adjust := func(cmd *exec.Cmd) {
		// Go makes a mount namespace private only if it is unshared.
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces &^ unix.CLONE_NEWNS, Unshareflags: namespaces & unix.CLONE_NEWNS}
	}
	probe := exec.Command("true")
	adjust(probe)
	if err := probe.Run(); err != nil {
		testenv.Missing(t, "this test needs root, for namespaces: %v", err)
	}
	return adjust
}
