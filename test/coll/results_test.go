package coll_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
)

// exhaustive reports whether this is the run that makes every repetition.
func exhaustive() bool { return testenv.Long() && !race.Enabled && !testing.Short() }

func rounds(count int) int {
	if !exhaustive() {
		return 1
	}
	return count
}

func TestCollectivesMatchTheModel(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		for n := 1; n <= 17; n++ {
			// The size chooses the algorithm, whatever the transport. On all set-ups but one, 11 stands for the larger sizes.
			if n > 5 && n != 11 && !exhaustive() && (s.name != setups[0].name || race.Enabled) {
				continue
			}
			t.Run(fmt.Sprint(n), func(t *testing.T) {
				j := s.start(t, n)
				j.each(func(rank int) error { return runRandom(j.ctx, j.world(rank), uint64(len(s.name)), rounds(4), 11) })
			})
		}
	})
}

// Blocks of this length are past every threshold between algorithms.
func TestLongCollectivesMatchTheModel(t *testing.T) {
	const long = 24_001
	onSetups(t, func(t *testing.T, s setup) {
		sizes := []int{2, 3, 4, 7, 9}
		if !exhaustive() && (s.name != setups[0].name || race.Enabled) {
			sizes = sizes[:2]
		}
		for _, n := range sizes {
			t.Run(fmt.Sprint(n), func(t *testing.T) {
				j := s.start(t, n)
				j.each(func(rank int) error {
					random := rand.New(rand.NewPCG(1, uint64(n)))
					for _, inPlace := range []bool{false, true} {
						err := runAll(j.ctx, j.world(rank), func() trial {
							trial := drawTrial(random, j.world(rank), 15)
							trial.n, trial.inPlace, trial.counts[0] = long, inPlace, long*n/2
							return trial
						})
						if err != nil {
							return err
						}
					}
					return nil
				})
			})
		}
	})
}

func TestCollectivesOnRandomSplits(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 13)
		j.each(func(rank int) error {
			random, c := rand.New(rand.NewPCG(2, uint64(rank))), j.world(rank)
			for round := range uint64(3 * rounds(2)) {
				part, err := c.Split(j.ctx, random.IntN(2), random.IntN(5))
				if err != nil {
					return err
				}
				if err := runRandom(j.ctx, part, round, 1, 11); err != nil {
					return err
				}
				c = part
				if round%3 == 2 {
					c = j.world(rank)
				}
			}
			return nil
		})
	})
}

func TestCollectivesAcrossHosts(t *testing.T) {
	t.Parallel()
	for _, hosts := range []string{"abc", "aab", "abb", "aaabbb", "aaaaabccc", "ababab", "abbacca", "aabbccddeef"} {
		t.Run(hosts, func(t *testing.T) {
			j := setups[0].startOn(t, hosts)
			j.each(func(rank int) error { return runRandom(j.ctx, j.world(rank), 3, rounds(6), 13) })
		})
	}
}

func TestBarrierWaitsForTheLastMember(t *testing.T) {
	t.Parallel()
	for _, hosts := range []string{"aa", "aaa", "abcdefg", "aaaaaaaaaaa", "aabbbc", "ababab"} {
		j := setups[0].startOn(t, hosts)
		var entered atomic.Int64
		j.each(func(rank int) error {
			for late := range len(hosts) {
				if rank == late {
					time.Sleep(2 * time.Millisecond)
				}
				entered.Add(1)
				if err := j.world(rank).Barrier(j.ctx); err != nil {
					return err
				}
				if entered.Load() < int64((late+1)*len(hosts)) {
					return fmt.Errorf("on %s it left before rank %d came", hosts, late)
				}
			}
			return nil
		})
	}
}

// Floating-point addition is not quite associative, so members that grouped it differently would differ.
func TestEveryMemberGetsTheSameBits(t *testing.T) {
	t.Parallel()
	for _, hosts := range []string{"abcdefg", "aaaaaaaaaaa", "aabbbcc"} {
		for _, length := range []int{7, 5000} {
			j := setups[0].startOn(t, hosts)
			sums := make([][]float64, len(hosts))
			j.each(func(rank int) error {
				random := rand.New(rand.NewPCG(4, uint64(rank)))
				for range length {
					sums[rank] = append(sums[rank], math.Ldexp(random.NormFloat64(), random.IntN(30)))
				}
				return volley.Allreduce(j.ctx, j.world(rank), sums[rank], sums[rank], volley.Sum)
			})
			for rank := range sums {
				require.Equal(t, volley.Bytes(sums[0]), volley.Bytes(sums[rank]), "rank %d on %s", rank, hosts)
			}
		}
	}
}

// A long reduction may swap the operands of a built-in operation, but not of a function that wraps it.
func TestSwappingOperandsChangesNoBit(t *testing.T) {
	t.Parallel()
	awkward := []float64{0, math.Copysign(0, -1), math.NaN(), -math.NaN(), math.Inf(1), math.Inf(-1), 0.1, -1e300}
	j := setups[0].start(t, 3)
	j.each(func(rank int) error {
		random, mine := rand.New(rand.NewPCG(5, uint64(rank))), make([]float64, 5001)
		for i := range mine {
			mine[i] = awkward[random.IntN(len(awkward))]
		}
		for _, op := range []volley.Op[float64]{volley.Sum[float64], volley.Min[float64], volley.Max[float64]} {
			want, apart, inPlace := make([]float64, len(mine)), make([]float64, len(mine)), slices.Clone(mine)
			if err := errors.Join(
				volley.Allreduce(j.ctx, j.world(rank), mine, want, func(acc, in []float64) { op(acc, in) }),
				volley.Allreduce(j.ctx, j.world(rank), mine, apart, op),
				volley.Allreduce(j.ctx, j.world(rank), inPlace, inPlace, op),
			); err != nil {
				return err
			}
			assert.Equal(t, volley.Bytes(want), volley.Bytes(apart))
			assert.Equal(t, volley.Bytes(want), volley.Bytes(inPlace))
		}
		return nil
	})
}

func TestWildcardsNeverMatchACollective(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 5)
		j.each(func(rank int) error {
			c := j.world(rank)
			wildcard := c.Irecv(volley.AnySource, volley.AnyTag, make([]byte, 1<<10))
			if err := runRandom(j.ctx, c, 5, 1, 8); err != nil {
				return err
			}
			if _, err := c.CreateGroup(j.ctx, c.Group(), 7); err != nil {
				return err
			}
			sent := c.Send(j.ctx, (rank+1)%5, 7, []byte("abc"))
			status, err := wildcard.Wait(j.ctx)
			assert.Equal(t, volley.Status{Source: (rank + 4) % 5, Tag: 7, Len: 3}, status)
			return errors.Join(sent, err)
		})
	})
}

func TestCollectivesOverlapOnDuplicates(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 5)
		duplicates := [][]*volley.Comm{j.dup(), j.dup(), j.dup()}
		j.each(func(rank int) error {
			errs := make(chan error)
			for seed, comms := range duplicates {
				go func() { errs <- runRandom(j.ctx, comms[rank], uint64(seed), rounds(3), 12) }()
			}
			return errors.Join(<-errs, <-errs, <-errs)
		})
	})
}
