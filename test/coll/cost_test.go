package coll_test

import (
	"errors"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/shm"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
)

// A meter counts the links that each rank has, and the frames that it sends on them.
type meter struct {
	links, frames []atomic.Int64
	mu            sync.Mutex
	pairs         map[[2]int]int // frames, by sender and receiver
}

func newMeter(n int) *meter {
	return &meter{links: make([]atomic.Int64, n), frames: make([]atomic.Int64, n), pairs: map[[2]int]int{}}
}

var metered = setup{params: "btl=metered"}

func (m *meter) option(t *testing.T) volley.Option {
	params, _, err := param.Resolve(param.Setting{Name: "shm_ring_size", Value: "2KiB"})
	require.NoError(t, err)
	return volley.WithBTL(func() btl.Transport { return meteredTransport{shm.New(params), m} })
}

type meteredTransport struct {
	btl.Transport
	*meter
}

func (meteredTransport) Info() btl.Info { return btl.Info{Name: "metered", Exclusivity: 1} }

func (t meteredTransport) Open(host btl.Host) ([]byte, error) {
	attach := host.Attach
	host.Attach = func(peer btl.Name, link btl.Link) (btl.Sink, error) {
		t.links[host.Self.Rank].Add(1)
		return attach(peer, meteredLink{link, t.meter, [2]int{host.Self.Rank, peer.Rank}})
	}
	return t.Transport.Open(host)
}

func (t meteredTransport) Descriptor() int { return t.Transport.(btl.Descriptor).Descriptor() }

type meteredLink struct {
	btl.Link
	*meter
	pair [2]int
}

func (l meteredLink) Send(header, payload []byte) bool {
	l.frames[l.pair[0]].Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pairs[l.pair] += min(len(payload), 1)
	return l.Link.Send(header, payload)
}

func TestSmallCollectivesCostLogarithmically(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the meter wraps shm")
	}
	n := 256
	if race.Enabled {
		n = 32
	}
	oneHost, ownHosts := make([]byte, n), make([]byte, n)
	for rank := range n {
		oneHost[rank], ownHosts[rank] = 'a', byte(rank)
	}
	depth := int64(bits.Len(uint(n - 1)))
	for name, hosts := range map[string][]byte{"one host": oneHost, "a host each": ownHosts} {
		t.Run(name, func(t *testing.T) {
			m := newMeter(n)
			j := metered.startOn(t, string(hosts), m.option(t), volley.WithParam("wait", "park"))
			j.each(func(rank int) error {
				c, values := j.world(rank), []int{1}
				for _, call := range []func() error{
					func() error { return c.Barrier(j.ctx) },
					func() error { return volley.Allreduce(j.ctx, c, values, values, volley.Max) },
				} {
					least := int64(math.MaxInt64) // a call that is slow also asks after those it waits for
					for range 4 {
						before := m.frames[rank].Load()
						if err := call(); err != nil {
							return err
						}
						least = min(least, m.frames[rank].Load()-before)
					}
					assert.Positive(t, least)
					assert.LessOrEqual(t, least, 3*depth, "messages from rank %d", rank)
				}
				return nil
			})
			for rank := range n {
				assert.LessOrEqual(t, m.links[rank].Load(), 3*depth, "links of rank %d", rank)
			}
		})
	}
}

func TestRanksOnOneHostCombineThereFirst(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the meter wraps shm")
	}
	const hosts = "aaaabbbbcccc"
	m := newMeter(len(hosts))
	j := metered.startOn(t, hosts, m.option(t))
	j.each(func(rank int) error { return j.world(rank).Barrier(j.ctx) })
	m.mu.Lock()
	clear(m.pairs)
	m.mu.Unlock()
	j.each(func(rank int) error {
		c, values := j.world(rank), []int{1}
		return errors.Join(volley.Allreduce(j.ctx, c, values, values, volley.Sum), volley.Reduce(j.ctx, c, 4, values, values, volley.Sum), volley.Bcast(j.ctx, c, 8, values))
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	var crossers []int
	for pair, frames := range m.pairs {
		if frames > 0 && hosts[pair[0]] != hosts[pair[1]] {
			crossers = append(crossers, pair[:]...)
		}
	}
	slices.Sort(crossers)
	assert.Equal(t, []int{0, 4, 8}, slices.Compact(crossers))
}

func TestSmallCollectivesDoNotAllocate(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	for _, hosts := range []string{"aa", "aaaaa", "aabbb"} {
		j, n := setups[0].startOn(t, hosts), len(hosts)
		ones := slices.Repeat([]int{1}, n)
		all := func(c *volley.Comm, one, other, each, more []float64) error {
			for _, err := range [...]error{
				c.Barrier(j.ctx), volley.Bcast(j.ctx, c, 1, one),
				volley.Reduce(j.ctx, c, 1, one, other, volley.Sum), volley.Allreduce(j.ctx, c, one, other, volley.Sum),
				volley.ReduceScatter(j.ctx, c, each, one, ones, volley.Min),
				volley.Scan(j.ctx, c, one, other, volley.Max), volley.Exscan(j.ctx, c, one, other, volley.Prod),
				volley.Gather(j.ctx, c, 1, one, each), volley.Gatherv(j.ctx, c, 1, one, each, ones),
				volley.Scatter(j.ctx, c, 1, each, one), volley.Scatterv(j.ctx, c, 1, each, ones, one),
				volley.Allgather(j.ctx, c, one, each), volley.Allgatherv(j.ctx, c, one, each, ones),
				volley.Alltoall(j.ctx, c, each, more), volley.Alltoallv(j.ctx, c, each, ones, more, ones),
			} {
				if err != nil {
					return err
				}
			}
			return nil
		}
		const runs = 50
		j.each(func(rank int) (err error) {
			one, other, each, more := make([]float64, 1), make([]float64, 1), make([]float64, n), make([]float64, n)
			round := func() {
				if err == nil {
					err = all(j.world(rank), one, other, each, more)
				}
			}
			for range runs {
				round()
			}
			if rank == 0 { // which counts for the whole process
				assert.Zero(t, testing.AllocsPerRun(runs-1, round), hosts)
			}
			for i := 0; i < runs && rank != 0; i++ {
				round()
			}
			return err
		})
	}
}

// liveHeap collects once more, which empties every sync.Pool.
func liveHeap() int {
	runtime.GC()
	return testenv.LiveHeap()
}

func TestMakingAndFreeingHoldsMemoryFlat(t *testing.T) {
	j := setups[0].start(t, 3)
	churn := func(count int) {
		j.each(func(rank int) error {
			for range count {
				dup, err := j.world(rank).Dup(j.ctx)
				if err != nil {
					return err
				}
				part, err := dup.Split(j.ctx, 0, -rank)
				if err != nil {
					return err
				}
				part.Isend((part.Rank()+1)%3, 0, make([]byte, 1000)) // which nobody receives
				part.Irecv(volley.AnySource, 1, nil)
				if err := errors.Join(part.Free(), dup.Free()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	count := 1000 * rounds(5)
	if race.Enabled { // the run without it is the one that shows a small leak
		count = 100
	}
	churn(min(count, 300))
	before := liveHeap()
	churn(count)
	assert.Less(t, liveHeap()-before, 100<<10, "after %d rounds", count)
}
