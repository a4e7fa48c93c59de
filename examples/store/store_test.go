package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

func TestAThousandClientsEachGetTheirOwnAnswers(t *testing.T) {
	for name, w := range map[string]workload{
		"in time": {clients: 1000, rounds: 2, deadline: testenv.Patience},
		"hurried": {clients: 1000, rounds: 2, deadline: 50 * time.Microsecond},
	} {
		t.Run(name, func(t *testing.T) {
			volleytest.Run(t, 2, func(ctx context.Context, p *volley.Process) error {
				total, err := run(ctx, p.World(), w)
				if w.deadline == testenv.Patience {
					assert.Len(t, total.times, 2*w.clients*w.rounds)
					assert.Zero(t, total.late)
				} else {
					assert.Positive(t, total.late)
				}
				return err
			})
		})
	}
}

func TestAShardThatIsLateAndThenDead(t *testing.T) {
	ctx, job := testenv.Watchdog(t), volleytest.New(t, 2)
	var stores [2]store
	err := errors.Join(testenv.Together(2, func(rank int) (err error) {
		stores[rank], err = newStore(ctx, job.Process(rank).World())
		return err
	})...)
	require.NoError(t, err)
	near, far, c := stores[0], stores[1], stores[0].client(0)
	var keys [2]string // by shard
	for i := range 10 {
		keys[near.shardOf(strconv.Itoa(i))] = strconv.Itoa(i)
	}
	assert.ErrorContains(t, c.put(ctx, keys[1], strings.Repeat("x", maxMessage)), "at most")

	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	_, err = c.get(brief, keys[1])
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorIs(t, c.put(brief, keys[1], "late"), context.DeadlineExceeded)

	serving, stop := context.WithCancel(ctx)
	nearServed, farServed := make(chan error), make(chan error)
	go func() { nearServed <- near.serve(serving) }()
	go func() { farServed <- far.serve(serving) }()
	require.NoError(t, c.put(ctx, keys[0], "here"))
	require.NoError(t, c.put(ctx, keys[1], "new"))
	value, err := c.get(ctx, keys[1])
	require.NoError(t, err)
	assert.Equal(t, "new", value, "late replies are passed over")

	job.Kill(1)
	assert.ErrorIs(t, <-farServed, volley.ErrClosed)
	_, err = c.get(ctx, keys[1])
	assert.ErrorIs(t, err, volley.ErrProcFailed)
	value, err = c.get(ctx, keys[0])
	require.NoError(t, err)
	assert.Equal(t, "here", value)
	stop()
	assert.NoError(t, <-nearServed)
}
