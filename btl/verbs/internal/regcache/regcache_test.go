package regcache

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
)

const size = 64 << 10

type region struct {
	inUse    bool
	releases int
}

func (r *region) InUse() bool { return r.inUse }
func (r *region) Release()    { r.releases++ }

func newCache() *Cache[*region] { return New[*region](4*size, func() {}) }

func register(c *Cache[*region], b []byte) *region {
	e, r := c.Use(b), new(region)
	c.Restart(e)
	c.Keep(e, r, b)
	return r
}

// The cache is never pruned here, as if each address came back before its cleanup had run.
func TestAnAddressThatComesBackIsNoHit(t *testing.T) {
	c, regions := newCache(), map[uintptr]*region{}
	for reused := 0; reused < 20; runtime.GC() {
		b := make([]byte, size)
		require.Nil(t, c.Use(b).Region)
		if old := regions[sys.Address(b)]; old != nil {
			reused++
			require.Equal(t, 1, old.releases)
		}
		regions[sys.Address(b)] = register(c, b)
		require.Same(t, regions[sys.Address(b)], c.Use(b[1:]).Region)
	}
}

var global [size]byte

func TestOnlyWhatGoManagesIsCached(t *testing.T) {
	c := newCache()
	mapped, err := sys.MapAnonymous(size)
	require.NoError(t, err)
	defer sys.Unmap(mapped)
	assert.Nil(t, c.Use(mapped[100:]))
	assert.Nil(t, c.Use(mapped))
	assert.Nil(t, c.Use(make([]byte, 4*size+1)), "too long")
	r := register(c, global[:])
	runtime.GC()
	assert.Same(t, r, c.Use(global[:]).Region)
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		c.Use(mapped)
		c.Use(global[:])
	}))
}

func TestADeadObjectAsksToBePruned(t *testing.T) {
	woken := make(chan struct{}, 2)
	c, kept := New[*region](size, func() { woken <- struct{}{} }), make([]byte, size)
	dead, alive := register(c, make([]byte, size)), register(c, kept)
	for ctx := testenv.Watchdog(t); len(woken) == 0; runtime.GC() {
		require.NoError(t, ctx.Err())
	}
	c.Prune()
	assert.Equal(t, [2]int{1, 0}, [2]int{dead.releases, alive.releases})
	runtime.KeepAlive(kept)
}

func TestBuffersThatOverlapShareAnEntry(t *testing.T) {
	c, b := newCache(), make([]byte, 8*size)
	first, second := register(c, b[:size]), register(c, b[2*size:3*size])
	c.Use(b[:size]).Copied, c.Use(b[2*size:3*size]).Copied = 1, 2
	e := c.Use(b[size-1 : 2*size+1])
	assert.Equal(t, sys.SpanOf(b[:3*size]), e.Span)
	assert.Equal(t, 3, e.Copied)
	assert.Same(t, first, e.Region)
	assert.Equal(t, [2]int{0, 1}, [2]int{first.releases, second.releases})

	assert.Equal(t, sys.SpanOf(b[2*size:5*size]), c.Use(b[2*size:5*size]).Span, "together they would be too long")
	assert.Equal(t, 1, first.releases)
	late := new(region)
	c.Keep(e, late, b)
	assert.Equal(t, 1, late.releases, "its entry has gone")
}

func TestRoomIsTakenOnlyFromWhatHasFallenOutOfUse(t *testing.T) {
	c, b := newCache(), make([]byte, 4*size)
	part := func(i int) []byte { return b[i*size:][:size] }
	busy, stale, live := register(c, part(0)), register(c, part(1)), register(c, part(2))
	busy.inUse = true
	e := c.Use(part(3))
	c.Use(part(2))
	assert.True(t, c.MakeRoom(e, func() bool { return stale.releases > 0 }))
	assert.False(t, c.MakeRoom(e, func() bool { return false }))
	assert.Equal(t, [3]int{0, 1, 0}, [3]int{busy.releases, stale.releases, live.releases})
}

func TestEveryRegionIsReleasedOnceAndEntriesAreBounded(t *testing.T) {
	random, c, b := rand.New(rand.NewPCG(1, 2)), New[*region](64, func() {}), make([]byte, 1<<18)
	var regions []*region
	for range 30_000 {
		part := b[random.IntN(len(b)-64):][:1+random.IntN(40)]
		e := c.Use(part)
		require.True(t, e.Span.Holds(sys.SpanOf(part)) && e.Span.Len() <= 64)
		if random.IntN(3) == 0 && c.MakeRoom(e, func() bool { return true }) {
			regions = append(regions, register(c, part))
		}
		require.True(t, c.watched.Len() <= mostWatched && c.registered.Len() <= mostRegistered)
	}
	c.Clear()
	for _, r := range regions {
		require.Equal(t, 1, r.releases)
	}
}
