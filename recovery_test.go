package volley_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// step runs work on the survivors until it has succeeded at all of them.
func step(ctx context.Context, c *volley.Comm, work func(*volley.Comm) error) (*volley.Comm, error) {
	for {
		worked := uint64(1)
		if err := work(c); err != nil {
			worked = 0
			c.Revoke() // frees the members that wait for this one
		}
		worked, err := c.Agree(ctx, worked)
		if err == nil && worked == 1 {
			return c, nil // only now keep what work computed
		} else if err != nil && !errors.Is(err, volley.ErrProcFailed) {
			return nil, err
		}
		survivors, err := c.Shrink(ctx)
		if err != nil {
			return nil, err
		}
		_ = c.Free() // World refuses, which does no harm
		c = survivors
	}
}

func TestTheManualHasThisRecoveryLoop(t *testing.T) {
	manual, err := os.ReadFile("docs/failures.md")
	require.NoError(t, err)
	source, err := os.ReadFile("recovery_test.go")
	require.NoError(t, err)
	listing := regexp.MustCompile("(?s)```go\n(// step .*?)```").FindSubmatch(manual)
	require.NotNil(t, listing)
	assert.Contains(t, string(source), string(listing[1]))
}

// Rank 1 fails in the first attempt, and rank 0 in the second.
func TestRecoveryLoop(t *testing.T) {
	const size = 5
	job := volleytest.New(t, size, volley.WithParam("ft", "on"))
	ctx := testenv.Watchdog(t)
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() {
			sum := make([]int, 1)
			survivors, err := step(ctx, job.Process(rank).World(), func(c *volley.Comm) error {
				if rank == 1 || rank == 0 && c.Size() < size {
					job.Kill(rank)
				}
				return volley.Allreduce(ctx, c, []int{1 << rank}, sum, volley.Sum)
			})
			if rank < 2 {
				assert.ErrorIs(t, err, volley.ErrClosed)
			} else if assert.NoError(t, err) {
				assert.Equal(t, 3, survivors.Size())
				assert.Equal(t, 0b11100, sum[0])
			}
		})
	}
	ranks.Wait()
}
