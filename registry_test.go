package volley_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

func registries(t *testing.T, n int) (ctx context.Context, job *volleytest.Job, all []*volley.Registry) {
	job = volleytest.New(t, n)
	for rank := range n {
		all = append(all, job.Process(rank).Registry())
	}
	return testenv.Watchdog(t), job, all
}

func requireValue(t *testing.T, r *volley.Registry, key, want string) {
	t.Helper()
	got, err := r.Lookup(testenv.Watchdog(t), key)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func requireResult(t *testing.T, r *volley.Registry, op volley.ArithOp, operand, want int64) {
	t.Helper()
	got, err := r.Arith(testenv.Watchdog(t), "n", op, operand)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func requireFreed(t *testing.T, r *volley.Registry, key string) {
	t.Helper()
	ctx := testenv.Watchdog(t)
	require.Eventually(t, func() bool { return r.Publish(ctx, key, "") == nil }, testenv.Patience, time.Millisecond)
}

func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func TestRegistryNames(t *testing.T) {
	ctx, job, r := registries(t, 3)
	key, value := strings.Repeat("\x00 \n\xff", 64), strings.Repeat("\r\n=\x00", 16<<10)
	require.NoError(t, r[1].Publish(ctx, key, value))
	require.ErrorContains(t, r[1].Publish(ctx, key, "again"), "published already")
	require.ErrorIs(t, r[2].Publish(ctx, key, "other"), volley.ErrInvalid)
	require.ErrorContains(t, r[2].Unpublish(ctx, key), "another process")
	require.ErrorContains(t, r[1].Publish(ctx, key+"x", ""), "1 to 256 bytes")
	require.ErrorIs(t, r[1].Publish(ctx, "", ""), volley.ErrInvalid)
	require.ErrorContains(t, r[1].Publish(ctx, "long", value+"x"), "at most 65536 bytes")
	require.ErrorContains(t, r[1].Unpublish(ctx, "long"), "not published")
	requireValue(t, r[0], key, value)

	require.NoError(t, r[1].Unpublish(ctx, key))
	require.NoError(t, r[2].Publish(ctx, key, ""))
	requireValue(t, r[1], key, "")
	require.NoError(t, job.Process(2).Close())
	require.NoError(t, r[1].Publish(ctx, key, "free once Close has returned"))
	require.ErrorIs(t, r[2].Publish(ctx, "late", ""), volley.ErrClosed)
	job.Kill(1)
	requireFreed(t, r[0], key)
}

func TestRegistryArithmetic(t *testing.T) {
	ctx, _, all := registries(t, 1)
	r := all[0]
	refuse := func(op volley.ArithOp, operand int64, why string) {
		_, err := r.Arith(ctx, "n", op, operand)
		require.ErrorIs(t, err, volley.ErrInvalid)
		require.ErrorContains(t, err, why)
	}
	require.NoError(t, r.Await(ctx, "n", 0))
	require.NoError(t, r.Publish(ctx, "n", "no counter"))
	requireResult(t, r, volley.Subtract, 7, -7)
	requireResult(t, r, volley.Divide, 2, -3)
	refuse(volley.Divide, 0, "by zero")
	refuse(volley.Divide+1, 1, "want Add")
	refuse(volley.Multiply, math.MaxInt64, "overflows")
	requireResult(t, r, volley.Multiply, 0, 0)
	refuse(volley.Subtract, math.MinInt64, "overflows")
	requireResult(t, r, volley.Add, math.MinInt64, math.MinInt64)
	refuse(volley.Divide, -1, "overflows")
	refuse(volley.Add, -1, "overflows")
	requireResult(t, r, volley.Add, math.MaxInt64, -1)
}

func TestRegistryWaitsEnd(t *testing.T) {
	ctx, job, r := registries(t, 2)
	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	_, err := r[1].Lookup(brief, "name")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, volley.ErrPending)
	_, err = r[1].Arith(brief, "n", volley.Add, 5)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	requireResult(t, r[1], volley.Add, 0, 0)

	waiting := inBackground(func() error { return r[1].Await(ctx, "n", 1) })
	require.NoError(t, job.Process(1).Close())
	require.ErrorIs(t, <-waiting, volley.ErrClosed)
}

func TestRegistryIsHandedOver(t *testing.T) {
	ctx, job, r := registries(t, 6)
	require.NoError(t, r[0].Publish(ctx, "first", "0"))
	require.NoError(t, r[4].Publish(ctx, "kept", "4"))
	requireResult(t, r[1], volley.Add, 7, 7)
	waiting := inBackground(func() error { return r[3].Await(ctx, "n", 8) })
	require.NoError(t, job.Process(1).Close())
	require.NoError(t, job.Process(0).Close())
	require.NoError(t, job.Process(2).Close())

	requireValue(t, r[5], "kept", "4") // its first call
	require.NoError(t, r[5].Publish(ctx, "first", "5"))
	requireResult(t, r[5], volley.Add, 1, 8)
	require.NoError(t, <-waiting)
	job.Kill(4)
	requireFreed(t, r[5], "kept")
}

// Each rank closes when its own work is done, so holders change under the others' calls.
func TestRegistryCountsOnceThroughHandovers(t *testing.T) {
	for _, work := range [][]int{{5, 10, 15, 20, 25, 30}, {1, 1, 1, 1, 1, 30}, {5, 0, 20, 5, 0, 10}, {5, 5, 5, 5, 5, 5}} {
		t.Run(fmt.Sprint(work), func(t *testing.T) { countAndClose(t, work) })
	}
}

func countAndClose(t *testing.T, work []int) {
	const goroutines = 4
	ctx, job, r := registries(t, len(work))
	var (
		mu        sync.Mutex
		got, want []int64
		all       sync.WaitGroup
	)
	for rank, calls := range work {
		all.Go(func() {
			var workers sync.WaitGroup
			for range goroutines {
				workers.Go(func() {
					for range calls {
						n, err := r[rank].Arith(ctx, "n", volley.Add, 1)
						assert.NoError(t, err)
						mu.Lock()
						got, want = append(got, n), append(want, int64(len(want)+1))
						mu.Unlock()
					}
				})
			}
			workers.Wait()
			assert.NoError(t, job.Process(rank).Close())
		})
	}
	all.Wait()
	slices.Sort(got)
	require.Equal(t, want, got)
}

func TestLostRegistryIsAnError(t *testing.T) {
	for _, used := range []bool{true, false} {
		t.Run(fmt.Sprint("used=", used), func(t *testing.T) {
			ctx, job, r := registries(t, 3)
			if used {
				requireResult(t, r[1], volley.Add, 1, 1)
				waiting := inBackground(func() error { return r[1].Await(ctx, "n", 2) })
				job.Kill(0)
				require.ErrorIs(t, <-waiting, volley.ErrProcFailed)
			} else {
				require.NoError(t, job.Process(0).Close())
			}
			for _, survivor := range r[1:] {
				_, err := survivor.Arith(ctx, "n", volley.Add, 1)
				require.ErrorIs(t, err, volley.ErrProcFailed)
				require.ErrorContains(t, err, "registry is lost")
			}
		})
	}
}
