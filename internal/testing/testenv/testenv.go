// Package testenv holds what every test package needs: a watchdog, leak checks, and a skip that
// fails in CI.
package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/volley/volley/internal/core"
)

// Patience tells a hang from a slow machine. No test asserts on a shorter time.
const Patience = time.Minute

// Missing skips a test that lacks something. In CI, where everything is installed, it fails.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// Command returns the path of a program that the test needs.
func Command(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "this test needs %s: %v", name, err)
	}
	return path
}

// Watchdog returns a context that ends after Patience. If the test is still running well after
// that, the binary panics with every goroutine's stack.
func Watchdog(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	name := t.Name()
	stuck := time.AfterFunc(Patience*3/2, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprintf("%s hangs", name))
	})
	t.Cleanup(func() {
		stuck.Stop()
		cancel()
	})
	return ctx
}

// Long reports whether the long runs of `make test-all` are wanted.
func Long() bool { return os.Getenv("TEST_ALL") != "" }

// Ended returns a context that has been canceled.
func Ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// LiveHeap returns the bytes in use after one collection, which leaves what a sync.Pool holds.
func LiveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Closing returns what a layer's Close takes. It gives up on every peer after timeout.
func Closing(timeout time.Duration) *core.Patience {
	return &core.Patience{GiveUp: context.Background(), Timeout: timeout, Unlimited: func(core.Name) bool { return false }}
}
