package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/service"
)

const address = "unix:prices.sock"

func TestMain(m *testing.M) {
	harness.Main(m, harness.Programs{"pricefeed": func([]string) error { return run(context.Background()) }})
}

type writerFunc func(text string) error

func (f writerFunc) Write(b []byte) (int, error) { return len(b), f(string(b)) }

// start returns a process, and a context that ends the test if it hangs.
func start(t *testing.T) (context.Context, *volley.Process) {
	t.Chdir(t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), 6*drainTime)
	t.Cleanup(cancel)
	process, err := volley.Init(ctx)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, process.Close()) })
	return ctx, process
}

func scans(line, format string, targets ...any) bool {
	_, err := fmt.Sscanf(line, format, targets...)
	return err == nil
}

func TestItRunsAndLeavesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	result := harness.Start(t, harness.Program("pricefeed"), harness.Env("TMPDIR=.")).Wait().OK(t)
	assert.Contains(t, result.Stdout, "journal: recorded 100000 ticks\n")
	assert.Empty(t, result.Stderr)
	left, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestTheJournalHasEveryTickAndTheScreenAgrees(t *testing.T) {
	ctx, process := start(t)
	var records strings.Builder
	var mu sync.Mutex
	var screen []string
	require.NoError(t, feed(ctx, process, address, &records, writerFunc(func(line string) error {
		mu.Lock()
		defer mu.Unlock()
		screen = append(screen, line)
		return nil
	})))

	prices := []int{0} // by tick
	for line := range strings.Lines(records.String()) {
		var n, cents int
		require.True(t, scans(line, "%d %d", &n, &cents), line)
		require.Len(t, prices, n)
		prices = append(prices, cents)
	}
	require.Len(t, prices, ticks+1)
	shown := 0
	for _, line := range screen {
		var first, n, low, high, cents int
		switch {
		case scans(line, "display: tick %d is %d", &n, &cents):
			assert.Greater(t, n, shown)
			assert.Equal(t, prices[n], cents)
			shown = n
		case scans(line, "chart: ticks %d to %d, low %d, high %d", &first, &n, &low, &high):
			bar := prices[first : n+1]
			assert.Equal(t, []int{slices.Min(bar), slices.Max(bar)}, []int{low, high}, line)
		}
	}
	assert.Positive(t, shown)
}

func TestAJournalThatCannotWriteIsAnError(t *testing.T) {
	ctx, process := start(t)
	full := errors.New("the disk is full")
	assert.ErrorIs(t, feed(ctx, process, address, writerFunc(func(string) error { return full }), io.Discard), full)
}

func TestTheChartGoesOnAfterAGap(t *testing.T) {
	ctx, process := start(t)
	server := service.NewServer(process)
	topic, err := server.Topic("prices", 1<<20) // it holds a whole bar
	require.NoError(t, err)
	_, err = server.Listen(address)
	require.NoError(t, err)
	client, err := service.Dial(ctx, process, address)
	require.NoError(t, err)
	prices, err := client.Subscribe(ctx, "prices", service.Lossy)
	require.NoError(t, err)
	var n uint64
	publishTicks := func(count int) {
		for range count {
			n++
			require.NoError(t, topic.PublishFunc(ctx, tickSize, tick{n, n}.encode))
		}
	}

	publishTicks(4 * ticks) // nobody reads yet
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	gaps := 0
	err = chart(ctx, prices, writerFunc(func(line string) error {
		var first, last, low, high int
		if strings.HasPrefix(line, "chart: missed") {
			gaps++
			publishTicks(barTicks)
		} else if gaps > 0 {
			require.True(t, scans(line, "chart: ticks %d to %d, low %d, high %d", &first, &last, &low, &high), line)
			assert.Equal(t, []int{first, last}, []int{low, high}, "each price is its tick's number")
			stop()
		}
		return nil
	}))
	assert.ErrorIs(t, err, context.Canceled)
}
