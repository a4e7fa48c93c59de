package coll_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
)

// pastRunning is more calls than a communicator runs at a time.
const pastRunning = 150

func TestMixedFormsMatchTheModel(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		for _, n := range []int{1, 2, 3, 5} {
			t.Run(fmt.Sprint(n), func(t *testing.T) {
				j := s.start(t, n)
				j.each(func(rank int) error {
					c := j.world(rank)
					return errors.Join(runMixed(j.ctx, c, uint64(n), 60*rounds(10), 3, 12), runMixed(j.ctx, c, 7, pastRunning*rounds(4), 100, 7))
				})
			})
		}
	})
}

func TestMixedFormsAcrossHosts(t *testing.T) {
	t.Parallel()
	for seed, hosts := range []string{"aabbb", "abab", "abc", "aaaaaaaaaaaaaaaa"} {
		j := setup{params: "btl=shm,tcp"}.startOn(t, hosts)
		j.each(func(rank int) error {
			return runMixed(j.ctx, j.world(rank), uint64(seed), 40*rounds(10), 8, 28/len(hosts)+4)
		})
	}
}

func TestLongPendingCallsMatchTheModel(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		for n := 2; n <= 3; n++ {
			j := s.start(t, n)
			j.each(func(rank int) error {
				c := j.world(rank)
				var calls []started
				for i, k := range slices.Concat(twoForms, twoForms) {
					trial := trialFor(c, 24_001)
					trial.seed, trial.inPlace = uint32(i), i >= len(twoForms)
					calls = append(calls, k.start(c, trial))
				}
				return finishAll(j.ctx, rand.New(rand.NewPCG(uint64(n), uint64(rank))), calls)
			})
		}
	})
}

// The last member starts only when the others have started all their calls.
func TestThousandsMayBePending(t *testing.T) {
	t.Parallel()
	const n = 3
	count := 2000
	if race.Enabled {
		count = 400
	}
	j := setups[0].start(t, n)
	for _, collector := range collectors {
		var others sync.WaitGroup
		others.Add(n - 1)
		j.each(func(rank int) error {
			if rank == n-1 {
				others.Wait()
			}
			got, want, requests := make([]int, count), make([]int, count), make([]volley.Request, count)
			for i := range got {
				got[i], want[i] = i*(rank+1), i*n*(n+1)/2
				requests[i] = volley.Iallreduce(j.world(rank), got[i:i+1], got[i:i+1], volley.Sum)
			}
			if rank < n-1 {
				others.Done()
			}
			if err := collector.collect(j.ctx, requests); err != nil {
				return err
			}
			assert.Equal(t, want, got, collector.name)
			return nil
		})
	}
}

// The first call that needs the topology finds it. The members must agree on which that is, whatever their forms.
func TestAnyCallMayBeTheFirst(t *testing.T) {
	t.Parallel()
	for _, hosts := range []string{"aa", "aab"} {
		j := setup{params: "btl=shm,tcp"}.startOn(t, hosts)
		fresh := func() []*volley.Comm {
			return j.derive(func(world *volley.Comm) (*volley.Comm, error) { return world.Split(j.ctx, 0, 0) })
		}
		for _, first := range twoForms {
			for _, length := range []int{1, 24_001} {
				comms := fresh()
				j.each(func(rank int) error {
					c := comms[rank]
					if rank == 0 {
						return errors.Join(first.run(j.ctx, c, trialFor(c, length)), runMixed(j.ctx, c, 1, 8, 4, 4))
					}
					call := first.start(c, trialFor(c, length))
					return errors.Join(runMixed(j.ctx, c, 1, 8, 4, 4), call.wait(j.ctx))
				})
			}
		}

		comms := fresh() // One long element cannot be divided, so it takes the algorithm for short data.
		j.each(func(rank int) (err error) {
			long := make([][256 << 10]byte, 1)
			long[0][0] = 1
			add := func(acc, in [][256 << 10]byte) { acc[0][0] += in[0][0] }
			if rank == 0 {
				err = volley.Allreduce(j.ctx, comms[rank], long, long, add)
			} else {
				err = wait(j.ctx, volley.Iallreduce(comms[rank], long, long, add))
			}
			assert.EqualValues(t, len(hosts), long[0][0])
			return err
		})
	}
}

func TestBothFormsGiveTheSameBits(t *testing.T) {
	t.Parallel()
	for _, hosts := range []string{"aaa", "aaaaaaa", "aabbb"} {
		j := setup{params: "btl=shm,tcp"}.startOn(t, hosts)
		j.each(func(rank int) error {
			c, random := j.world(rank), rand.New(rand.NewPCG(1, uint64(rank)))
			for _, length := range []int{10, 5000} {
				send, counts := make([]float64, length*c.Size()), slices.Repeat([]int{length}, c.Size())
				for i := range send {
					send[i] = math.Ldexp(random.NormFloat64(), random.IntN(30))
				}
				var got, want [3][]float64
				for i, n := range []int{len(send), len(send), length} {
					got[i], want[i] = make([]float64, n), make([]float64, n)
				}
				requests := []volley.Request{
					volley.Iallreduce(c, send, got[0], volley.Sum),
					volley.Ireduce(c, 1, send, got[1], volley.Sum),
					volley.IreduceScatter(c, send, got[2], counts, volley.Sum),
				}
				if err := errors.Join(
					volley.Allreduce(j.ctx, c, send, want[0], volley.Sum),
					volley.Reduce(j.ctx, c, 1, send, want[1], volley.Sum),
					volley.ReduceScatter(j.ctx, c, send, want[2], counts, volley.Sum),
					volley.WaitAll(j.ctx, requests),
				); err != nil {
					return err
				}
				for i := range got {
					assert.True(t, slices.Equal(want[i], got[i]), "call %d of length %d on %s", i, length, hosts)
				}
			}
			return nil
		})
	}
}

// waitAtOnce makes enough calls for the engine to stop giving each a goroutine.
func (j *job) waitAtOnce() {
	j.each(func(rank int) (err error) {
		for i := 0; i < 100 && err == nil; i++ {
			err = wait(j.ctx, j.world(rank).Ibarrier())
		}
		return err
	})
}

// Rank 0 passes on data that the others need, and makes no call until they have it.
func callsAdvanceByThemselves(t *testing.T, s setup) {
	j := s.start(t, 4)
	for _, prepare := range []func(){func() {}, j.waitAtOnce, j.waitAtOnce} {
		for _, length := range []int{1, 5000} {
			prepare()
			var others sync.WaitGroup
			others.Add(3)
			j.each(func(rank int) error {
				c := j.world(rank)
				call := twoForms[2].start(c, trialFor(c, length))
				if rank == 0 {
					others.Wait()
				} else {
					defer others.Done()
				}
				return call.wait(j.ctx)
			})
		}
	}
}

func TestCallsAdvanceByThemselves(t *testing.T) { onSetups(t, callsAdvanceByThemselves) }

func TestCallsAdvanceByThemselvesWithOneP(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) { callsAdvanceByThemselves(t, s) })
	}
}

func TestACallOutlivesTheContextOfAWait(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		for _, prepare := range []func(){func() {}, j.waitAtOnce} {
			prepare()
			first := twoForms[2].start(j.world(0), trialFor(j.world(0), 10))
			for _, ctx := range []context.Context{j.briefly(), testenv.Ended()} {
				_, _, ofAny := volley.WaitAny(ctx, []volley.Request{first.request})
				for _, err := range []error{ofAny, wait(ctx, first.request), volley.WaitAll(ctx, []volley.Request{first.request})} {
					require.ErrorIs(t, err, volley.ErrPending)
					require.ErrorIs(t, err, ctx.Err())
				}
			}
			j.survivors([]int{0}, func(rank int) error { return twoForms[2].run(j.ctx, j.world(rank), trialFor(j.world(rank), 10)) })
			require.NoError(t, first.wait(j.ctx))
		}
	})
}

func TestAnOpThatBlocksHoldsUpNothingElse(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const n = 3
		j := s.start(t, n)
		for _, prepare := range []func(){func() {}, j.waitAtOnce} { // at first, the call also finds the topology
			prepare()
			blocked, release := context.WithCancel(j.ctx)
			sums, requests := make([]int, n), make([]volley.Request, n)
			for rank := range n {
				sum := sums[rank : rank+1]
				requests[rank] = volley.Iallreduce(j.world(rank), []int{1}, sum, func(acc, in []int) {
					<-blocked.Done()
					volley.Sum(acc, in)
				})
			}
			j.each(func(rank int) error {
				c := j.world(rank)
				_, err := c.Sendrecv(j.ctx, (rank+1)%n, 0, nil, (rank+n-1)%n, 0, nil)
				return errors.Join(err, runMixed(j.ctx, c, 1, pastRunning, 20, 4))
			})
			release()
			require.NoError(t, volley.WaitAll(j.ctx, requests))
			assert.Equal(t, []int{n, n, n}, sums)
		}
	})
}

func TestFreeRefusesTheMemoryOfAPendingCall(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 2)
	p := j.processes[0]
	for _, before := range []int{0, pastRunning} { // which postpone it
		send, err := p.Alloc(64)
		require.NoError(t, err)
		recv, err := p.Alloc(64)
		require.NoError(t, err)
		requests := append(barriers(j.world(0), before), volley.Iallreduce(j.world(0), send, recv, volley.Max))
		require.ErrorIs(t, p.Free(send), volley.ErrInvalid)
		require.ErrorIs(t, p.Free(recv), volley.ErrInvalid)

		theirs := make([]byte, 64)
		requests = append(append(requests, barriers(j.world(1), before)...), volley.Iallreduce(j.world(1), theirs, theirs, volley.Max))
		require.NoError(t, awaitDone(j.ctx, requests[before]))
		require.NoError(t, errors.Join(p.Free(send), p.Free(recv), volley.WaitAll(j.ctx, requests)))
	}
}

func barriers(c *volley.Comm, count int) (requests []volley.Request) {
	for range count {
		requests = append(requests, c.Ibarrier())
	}
	return requests
}

func TestAShortCallThatIsWaitedForDoesNotAllocate(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	for _, hosts := range []string{"aa", "aaaaa", "aabbb"} {
		const runs = 200
		j := setups[0].startOn(t, hosts)
		j.each(func(rank int) (err error) {
			send, recv := []float64{1}, []float64{0}
			round := func() {
				if err == nil {
					err = wait(j.ctx, volley.Iallreduce(j.world(rank), send, recv, volley.Sum))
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

func TestRequestsThatNobodyCollectsHoldNothing(t *testing.T) {
	j := setups[0].start(t, 3)
	var held atomic.Int64
	churn := func(count int) {
		j.each(func(rank int) (err error) {
			for i := 0; i < count && err == nil; i++ {
				values := make([]int, 100)
				held.Add(1)
				runtime.AddCleanup(&values[0], func(held *atomic.Int64) { held.Add(-1) }, &held)
				err = awaitDone(j.ctx, volley.Iallreduce(j.world(rank), values, values, volley.Sum))
			}
			return err
		})
	}
	churn(100)
	before := liveHeap()
	churn(1000)
	for held.Load() > 0 && j.ctx.Err() == nil {
		runtime.GC()
	}
	assert.Zero(t, held.Load(), "buffers")
	assert.Less(t, liveHeap()-before, 100<<10)
}
