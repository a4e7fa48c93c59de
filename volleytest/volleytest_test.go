package volleytest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// A spy is a test whose failures are kept.
type spy struct {
	testing.TB
	deadline time.Time
	cleanups []func()

	mu       sync.Mutex
	failures strings.Builder
}

func (s *spy) Deadline() (time.Time, bool) { return s.deadline, true }

func (s *spy) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *spy) Errorf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(&s.failures, format+"\n", args...)
}

func (s *spy) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	s.FailNow()
}

func (*spy) FailNow() { runtime.Goexit() }

// failuresOf runs test as package testing would.
func failuresOf(t *testing.T, test func(*spy)) string {
	deadline, _ := testenv.Watchdog(t).Deadline()
	s := &spy{TB: t, deadline: deadline}
	var running sync.WaitGroup
	running.Go(func() { test(s) })
	running.Wait()
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	return s.failures.String()
}

func waitForever(ctx context.Context, p *volley.Process) error {
	_, err := p.Self().Recv(ctx, 0, 0, nil)
	return err
}

func TestRunCallsEachRankOnceAndCloses(t *testing.T) {
	const n = 5
	processes, heard := make([]*volley.Process, n), make([]int, n)
	volleytest.Run(t, n, func(ctx context.Context, p *volley.Process) error {
		world := p.World()
		processes[world.Rank()] = p
		status, err := world.Sendrecv(ctx, (world.Rank()+1)%world.Size(), 0, nil, volley.AnySource, 0, nil)
		heard[world.Rank()] = status.Source
		return err
	})
	require.Equal(t, []int{4, 0, 1, 2, 3}, heard)
	for _, p := range processes {
		require.ErrorIs(t, waitForever(t.Context(), p), volley.ErrClosed)
	}
}

// Under -race, this fails unless the detector knows that a receive follows its send.
func TestMessagesOrderMemory(t *testing.T) {
	for _, transport := range []string{"^tcp", "tcp"} {
		turns := 0
		volleytest.Run(t, 2, func(ctx context.Context, p *volley.Process) (err error) {
			world := p.World()
			for i := 0; i < 40 && err == nil; i++ {
				if buf := make([]byte, []int{0, 8, 300_000}[i%3]); i%2 == world.Rank() {
					turns++
					err = world.Send(ctx, 1-world.Rank(), 0, buf)
				} else {
					_, err = world.Recv(ctx, 1-world.Rank(), 0, buf)
				}
			}
			return err
		}, volley.WithParam("btl", transport))
		require.Equal(t, 40, turns)
	}
}

func TestFailingRankEndsTheOthers(t *testing.T) {
	for want, fail := range map[string]func(*volley.Process) error{
		"rank 1: no luck":                     func(*volley.Process) error { return errors.New("no luck") },
		"rank 1: panic: no luck":              func(*volley.Process) error { panic("no luck") },
		"rank 1: it stopped":                  func(*volley.Process) error { runtime.Goexit(); return nil },
		"rank 1 aborted with code 3: no luck": func(p *volley.Process) error { p.Abort(3, "no luck"); return nil },
	} {
		failures := failuresOf(t, func(s *spy) {
			volleytest.Run(s, 3, func(ctx context.Context, p *volley.Process) error {
				if p.World().Rank() == 1 {
					return fail(p)
				}
				return waitForever(ctx, p)
			})
		})
		require.Contains(t, failures, want)
		require.Regexp(t, `(?s)rank 0: volley: recv.*rank 2: volley: recv`, failures)
		require.NotRegexp(t, "deadline|outlived", failures)
	}
}

func TestHangIsReportedBeforeTheDeadline(t *testing.T) {
	failures := failuresOf(t, func(s *spy) {
		s.deadline = time.Now().Add(300 * time.Millisecond)
		volleytest.Run(s, 1, waitForever)
	})
	require.Regexp(t, `^rank 0: .*deadline exceeded`, failures)
}

func linger(until <-chan struct{}) { <-until }

func TestOnlyARanksGoroutinesAreLeaks(t *testing.T) {
	t.Parallel()
	failures := failuresOf(t, func(s *spy) {
		volleytest.Run(s, 2, func(context.Context, *volley.Process) error {
			go linger(t.Context().Done())
			return nil
		})
	})
	require.Regexp(t, `(?s)outlived the job.*linger`, failures)

	require.Empty(t, failuresOf(t, func(s *spy) {
		volleytest.New(s, 2)
		go linger(t.Context().Done())
	}))
}

func TestJobThatCannotStartStopsTheTest(t *testing.T) {
	for want, start := range map[string]func(*spy){
		"0 ranks": func(s *spy) { volleytest.New(s, 0) },
		"doze":    func(s *spy) { volleytest.New(s, 2, volley.WithParam("wait", "doze")) },
	} {
		require.Contains(t, failuresOf(t, func(s *spy) {
			start(s)
			t.Error("the test went on")
		}), want)
	}
}

func TestEnvironmentIsIgnored(t *testing.T) {
	t.Setenv("VOLLEY_WAIT", "doze")
	t.Setenv("PMI_SIZE", "4")
	require.Equal(t, 2, volleytest.New(t, 2).Process(1).World().Size())
}

func TestKill(t *testing.T) {
	ctx, j := testenv.Watchdog(t), volleytest.New(t, 2)
	survivor := j.Process(0).World()
	require.NoError(t, survivor.Warm(ctx, 1))
	j.Kill(1)
	j.Kill(1)
	_, err := survivor.Recv(ctx, 1, 0, nil)
	require.ErrorIs(t, err, volley.ErrProcFailed)
	require.ErrorIs(t, waitForever(ctx, j.Process(1)), volley.ErrClosed)
}

func TestJobsAreApart(t *testing.T) {
	ctx, jobs := testenv.Watchdog(t), []*volleytest.Job{volleytest.New(t, 2), volleytest.New(t, 2)}
	for i, j := range jobs {
		require.NoError(t, j.Process(0).World().Send(ctx, 1, i, nil))
	}
	for i, j := range slices.Backward(jobs) {
		status, err := j.Process(1).World().Recv(ctx, 0, volley.AnyTag, nil)
		require.NoError(t, err)
		require.Equal(t, i, status.Tag)
	}
}
