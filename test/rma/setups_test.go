// Package rma_test checks Alloc and windows on every transport, and on mixes of them.
package rma_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/testenv"
)

// A setup gives each rank's parameters, as name=value between spaces. Later ranks have the last.
type setup struct {
	name   string
	params []string
}

var (
	shm    = setup{"shm", []string{"btl=shm"}}
	setups = []setup{{"tcp", []string{"btl=tcp"}}}
)

func init() {
	if runtime.GOOS == "linux" {
		setups = append(setups, shm,
			setup{"shm-tiny", []string{"btl=shm shm_ring_size=2KiB eager_budget=4KiB"}},
			setup{"shm+tcp", []string{"btl=shm,tcp", "btl=shm,tcp", "btl=tcp"}})
	}
	for _, row := range fabrics.Built {
		setups = append(setups, setup{row.Name, []string{"mtl=" + row.MTL + " " + row.Params}})
	}
}

func onSetups(t *testing.T, test func(*testing.T, setup)) {
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}

type job struct {
	t         testing.TB
	ctx       context.Context
	cancel    context.CancelFunc
	exchange  *sandbox.Exchange
	processes []*volley.Process
}

func (s setup) start(t testing.TB, n int) *job {
	j := &job{t: t, exchange: sandbox.NewExchange(n, nil), processes: make([]*volley.Process, n)}
	j.ctx, j.cancel = context.WithCancel(testenv.Watchdog(t))
	j.each(func(rank int) (err error) {
		opts := append(testenv.Params(s.params[min(rank, len(s.params)-1)], volley.WithParam), volley.WithModex(j.exchange.Member(rank, "")))
		j.processes[rank], err = volley.Init(j.ctx, opts...)
		if err == nil {
			t.Cleanup(func() { assert.NoError(t, j.processes[rank].Close()) })
		}
		return err
	})
	return j
}

func (j *job) world(rank int) *volley.Comm { return j.processes[rank].World() }

// errors calls f for all ranks at once, and returns what each gave.
func (j *job) errors(f func(rank int) error) []error { return testenv.Together(len(j.processes), f) }

// each requires that f succeeds at all ranks. The first error ends the job's context.
func (j *job) each(f func(rank int) error) {
	j.t.Helper()
	require.NoError(j.t, testenv.AllOrNone(len(j.processes), j.cancel, f))
	require.NoError(j.t, j.ctx.Err())
}

// windows returns each rank's part of a window. They go with the test, if it has not freed them.
func (j *job) windows(size int) []*volley.Window {
	return j.windowsOn(j.world, func(int) int { return size })
}

func (j *job) windowsOn(comm func(rank int) *volley.Comm, size func(rank int) int) []*volley.Window {
	j.t.Helper()
	windows := make([]*volley.Window, len(j.processes))
	j.each(func(rank int) (err error) {
		windows[rank], err = comm(rank).NewWindow(j.ctx, size(rank))
		return err
	})
	j.t.Cleanup(func() { j.errors(func(rank int) error { return windows[rank].Free(ended) }) })
	return windows
}

var ended = testenv.Ended()

func (j *job) wait(r volley.Request) error {
	_, err := r.Wait(j.ctx)
	return err
}

// alloc returns memory that goes with the test.
func (j *job) alloc(rank, size int) []byte {
	buf, err := j.processes[rank].Alloc(size)
	require.NoError(j.t, err)
	j.t.Cleanup(func() { assert.NoError(j.t, j.processes[rank].Free(buf)) })
	return buf
}

func (j *job) buffer(rank, size int, alloc bool) []byte {
	if alloc {
		return j.alloc(rank, size)
	}
	return make([]byte, size)
}

// until repeats f until it fails.
func (j *job) until(f func() error) error {
	for j.ctx.Err() == nil {
		if err := f(); err != nil {
			return err
		}
		runtime.Gosched()
	}
	return errors.New("it never failed")
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, testenv.Patience, time.Millisecond, what)
}

func same(want, got []byte, format string, args ...any) error {
	if string(want) == string(got) {
		return nil
	}
	return fmt.Errorf("wrong data: "+format, args...)
}

// scale cuts a count down for the emulated machine.
func scale(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}

// long takes more than one stream, and more than one piece of a mapped copy.
const long = 1<<20 + 70_001
