package monitor

import (
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
)

func TestSizeClasses(t *testing.T) {
	for length, class := range map[int]int{0: 0, 1: 1, 2: 2, 3: 2, 4: 3, 1<<20 - 1: 20, 1 << 20: 21, 1 << 40: 41, math.MaxInt: 63} {
		var c counter
		c.add(length)
		want := core.Traffic{Messages: 1, Bytes: uint64(length), Sizes: make([]uint64, core.SizeClasses)}
		want.Sizes[class] = 1
		assert.Equal(t, want, c.read())
	}
}

func TestCountsOutgrowTheirWord(t *testing.T) {
	const messages, length = 1<<22 + 5, 1<<20 - 1
	var c counter
	for range messages {
		c.add(length)
	}
	got := c.read()
	assert.EqualValues(t, messages, got.Messages)
	assert.EqualValues(t, messages*length, got.Bytes)
}

func TestReadersSeeWholeMessagesAndLoseNone(t *testing.T) {
	const senders, each, length = 4, 100_000, 100
	var ledger Ledger
	peer := core.Name{Job: 1, Rank: 70}
	indexes := []Index{ledger.Index(core.Range(core.Name{Job: 1}, 71)), ledger.Index(core.Range(peer, 1))}
	var group sync.WaitGroup
	for i := range senders {
		group.Go(func() {
			for range each {
				x := &indexes[i%2]
				x.Count(x.group.Size()-1, length)
			}
		})
	}
	for range 1000 {
		got := ledger.Read()[peer]
		require.Equal(t, got.Messages*length, got.Bytes)
	}
	group.Wait()
	assert.EqualValues(t, senders*each, ledger.Read()[peer].Messages)

	indexes[0].Count(70, 1)
	ledger.Reset()
	assert.Empty(t, ledger.Read())
	indexes[0].Count(70, 7)
	assert.EqualValues(t, 7, ledger.Read()[peer].Bytes)
}

func TestMemoryFollowsThePeersInUse(t *testing.T) {
	var before, after runtime.MemStats
	var ledger Ledger
	runtime.ReadMemStats(&before)
	x := ledger.Index(core.Range(core.Name{}, 1<<16))
	x.Count(5, 1)
	x.Count(60000, 1)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<10))
	assert.Zero(t, testing.AllocsPerRun(100, func() { x.Count(60000, 8) }))
}

func BenchmarkCount(b *testing.B) {
	var ledger Ledger
	x := ledger.Index(core.Range(core.Name{}, 1024))
	for b.Loop() {
		x.Count(700, 8)
	}
}
