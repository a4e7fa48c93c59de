// Package volleytest runs a whole job inside one "go test" process, with no launcher. The ranks use
// the real transports. It works under -race, ignores VOLLEY_* variables, and fails the test on
// Abort or on a leak: a goroutine that a rank started and that outlives the job.
package volleytest

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/internal/sandbox"
)

// Run calls f once per rank, each in its own goroutine, and fails t with every rank's error. The
// context ends when a rank has failed, and shortly before the test's deadline. The job closes once
// every f has returned.
func Run(t testing.TB, n int, f func(context.Context, *volley.Process) error, opts ...volley.Option) {
	t.Helper()
	j := New(t, n, opts...)
	j.each(func(rank int) error { return f(j.ctx, j.processes[rank]) })
	j.close()
}

// A Job is for tests that drive the ranks themselves. It closes with the test.
type Job struct {
	t         testing.TB
	ctx       context.Context
	cancel    context.CancelFunc
	exchange  *sandbox.Exchange
	processes []*volley.Process
	close     func()
}

// New starts a job of n ranks.
func New(t testing.TB, n int, opts ...volley.Option) *Job {
	t.Helper()
	if n < 1 {
		t.Fatalf("volleytest: a job of %d ranks", n)
	}
	j := &Job{t: t, processes: make([]*volley.Process, n)}
	j.ctx, j.cancel = contextFor(t)
	j.exchange = sandbox.NewExchange(n, func(rank, code int, reason string) {
		t.Errorf("rank %d aborted with code %d: %s", rank, code, plain.Lines(reason))
		j.cancel()
	})
	j.close = sync.OnceFunc(j.closeAll)
	t.Cleanup(j.close)
	failed := j.each(func(rank int) (err error) {
		own := volley.WithModex(j.exchange.Member(rank, ""))
		j.processes[rank], err = volley.Init(j.ctx, append(slices.Clone(opts), own)...)
		return err
	})
	if failed {
		t.FailNow()
	}
	return j
}

// A timedTest is a [testing.TB] that knows when "go test" will time out, as [testing.T] does.
type timedTest interface {
	Deadline() (deadline time.Time, ok bool)
}

// contextFor returns a context that ends before the test times out, so that waiting ranks can say what they wait for.
func contextFor(t testing.TB) (context.Context, context.CancelFunc) {
	if timed, ok := t.(timedTest); ok {
		if deadline, ok := timed.Deadline(); ok {
			return context.WithTimeout(context.Background(), time.Until(deadline)*9/10)
		}
	}
	return context.WithCancel(context.Background())
}

// Process returns a rank's Process.
func (j *Job) Process(rank int) *volley.Process { return j.processes[rank] }

// Kill makes a rank fail as a crash would. Its own operations end with volley.ErrClosed, and every
// other rank soon learns of it, as under "volley run --ft".
func (j *Job) Kill(rank int) {
	if j.exchange.Kill(rank) {
		j.exchange.Announce(rank)
	}
}

var errLeftEarly = errors.New("it stopped without returning")

// each calls f for all ranks at once, and fails the test with their errors.
func (j *Job) each(f func(rank int) error) (failed bool) {
	j.t.Helper()
	errs := make([]error, len(j.processes))
	var ranks sync.WaitGroup
	for rank := range errs {
		errs[rank] = errLeftEarly
		ranks.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					errs[rank] = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
				}
				if errs[rank] != nil {
					j.cancel()
				}
			}()
			labelGoroutine(j.exchange.Job)
			errs[rank] = f(rank)
		})
	}
	ranks.Wait()
	for rank, err := range errs {
		if err != nil {
			j.t.Errorf("rank %d: %v", rank, err)
			failed = true
		}
	}
	return failed
}

func (j *Job) closeAll() {
	j.t.Helper()
	j.cancel()
	j.each(func(rank int) error {
		if j.processes[rank] == nil {
			return nil
		}
		return j.processes[rank].Close()
	})
	if stacks := leaked(j.exchange.Job); stacks != "" {
		j.t.Errorf("goroutines outlived the job:\n%s", stacks)
	}
}
