package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// One goroutine plays every rank, so a publish that waited for a reader would wait for ever.
func TestASlowOrDeadReaderNeverStallsTheFeed(t *testing.T) {
	const prompt, slow, dead, ticks = 1, 2, 3, 6000
	ctx, job := testenv.Watchdog(t), volleytest.New(t, 4, backlog)
	world := job.Process(0).World()
	require.NoError(t, world.Warm(ctx, prompt, slow, dead))
	f, history := newFeed(world), []book{{}}
	readers := map[int]*reader{prompt: {comm: job.Process(prompt).World()}, slow: {comm: job.Process(slow).World()}}
	read := func(rank int) {
		r := readers[rank]
		require.NoError(t, r.next(ctx))
		require.Equal(t, history[r.book.number], r.book)
	}

	for i := range int64(ticks) {
		f.publish(i*7%symbols, i)
		history = append(history, f.book)
		read(prompt)
		if i%5 == 0 {
			read(slow)
		}
		if i == ticks/2 {
			job.Kill(dead)
		}
	}
	assert.Equal(t, ticks, readers[prompt].ticks, "a reader that keeps up misses nothing")
	assert.Positive(t, readers[slow].snapshots)

	closed := make(chan error)
	go func() { closed <- f.close(ctx) }()
	for rank, r := range readers {
		for !r.closed {
			read(rank)
		}
		assert.Equal(t, f.book, r.book)
	}
	err := <-closed
	assert.ErrorIs(t, err, volley.ErrProcFailed)
	assert.ErrorContains(t, err, "rank 3")
	assert.Less(t, readers[slow].ticks, ticks/2)
}
