package coll_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

func trialFor(c *volley.Comm, n int) trial {
	return trial{size: c.Size(), me: c.Rank(), root: 1, n: n, counts: slices.Repeat([]int{n}, c.Size())}
}

// thenBarrier follows a call that some members may finish with one that none can.
func thenBarrier(ctx context.Context, c *volley.Comm, err error) error {
	return errors.Join(err, c.Barrier(ctx))
}

// allFailed checks that every member but one got one of causes, and that no buffer was overrun.
func (j *job) allFailed(errs []error, but int, what string, causes ...error) {
	j.t.Helper()
	require.NoError(j.t, j.ctx.Err(), "%s left a member waiting: %v", what, errs)
	for rank, err := range errs {
		if rank != but {
			assert.True(j.t, slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }), "%s at rank %d: %v", what, rank, err)
			assert.ErrorAs(j.t, err, new(*volley.OpError), what)
		}
	}
}

func TestAMemberWhoseContextEndsLeavesNobodyWaiting(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const n = 6
		j := s.start(t, n)
		for i, collective := range collectives {
			comms, leaver := j.dup(), i%n
			errs := j.errors(func(rank int) error {
				c := comms[rank]
				if rank == leaver {
					return collective.run(testenv.Ended(), c, trialFor(c, 1<<i))
				}
				return thenBarrier(j.ctx, c, collective.run(j.ctx, c, trialFor(c, 1<<i)))
			})
			require.ErrorIs(t, errs[leaver], context.Canceled)
			j.allFailed(errs, leaver, collective.name, volley.ErrAbandoned)

			j.each(func(rank int) error { // later collectives fail, and messages go on
				c := comms[rank]
				assert.ErrorIs(t, c.Barrier(j.ctx), volley.ErrAbandoned)
				_, err := c.Dup(j.ctx)
				assert.ErrorIs(t, err, volley.ErrAbandoned)
				_, err = c.Sendrecv(j.ctx, (rank+1)%n, 0, nil, (rank+n-1)%n, 0, nil)
				return err
			})
		}
	})
}

// Whenever a member leaves, each call that succeeds has the right result.
func TestLeavingAtRandomMoments(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const n = 5
		j, random := s.start(t, n), rand.New(rand.NewPCG(6, 6))
		for round := range uint64(10 * rounds(4)) {
			comms, leaver, after := j.dup(), random.IntN(n), time.Duration(random.IntN(3000))*time.Microsecond
			errs := j.errors(func(rank int) error {
				ctx := j.ctx
				if rank == leaver && round%2 == 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, after)
					defer cancel()
				} else if rank == leaver {
					time.AfterFunc(after, func() { assert.NoError(t, comms[rank].Free()) })
				}
				return runRandom(ctx, comms[rank], round, 1<<30, 13)
			})
			j.allFailed(errs, leaver, fmt.Sprint("round ", round), volley.ErrAbandoned)
		}
	})
}

func TestAMemberThatIsGoneLeavesNobodyWaiting(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		for i, collective := range collectives {
			t.Run(collective.name, func(t *testing.T) {
				const n = 7
				j, leaver := s.start(t, n), i%n
				if i%4 < 2 { // else nobody has met it
					j.dup()
				}
				causes := []error{volley.ErrProcFailed}
				if i%2 == 0 {
					j.kill(leaver)
				} else {
					require.NoError(t, j.processes[leaver].Close())
					causes = append(causes, volley.ErrAbandoned)
				}
				errs := j.errors(func(rank int) error {
					c := j.world(rank)
					return thenBarrier(j.ctx, c, collective.run(j.ctx, c, trialFor(c, 1<<i)))
				})
				j.allFailed(errs, leaver, collective.name, causes...)
				require.ErrorIs(t, errs[leaver], volley.ErrClosed)
			})
		}
	})
}

func TestBadArgumentsAtOneMember(t *testing.T) {
	const n = 4
	ints, ones := func(n int) []int { return make([]int, n) }, []int{1, 1, 1, 1}
	calls := map[string]func(context.Context, *volley.Comm) error{
		"root 4 is not from 0 to 3": func(ctx context.Context, c *volley.Comm) error { return volley.Bcast(ctx, c, n, ints(1)) },
		"root -1 is not":            func(ctx context.Context, c *volley.Comm) error { return volley.Gatherv(ctx, c, -1, ints(1), nil, nil) },
		"string holds pointers":     func(ctx context.Context, c *volley.Comm) error { return volley.Bcast(ctx, c, 0, []string{""}) },
		"recv has 1 elements, not 2": func(ctx context.Context, c *volley.Comm) error {
			return volley.Allreduce(ctx, c, ints(2), ints(1), volley.Sum)
		},
		"the operation is nil":       func(ctx context.Context, c *volley.Comm) error { return volley.Scan(ctx, c, ints(1), ints(1), nil) },
		"recv has 7 elements, not 8": func(ctx context.Context, c *volley.Comm) error { return volley.Gather(ctx, c, 2, ints(2), ints(7)) },
		"send has 9 elements, not 8": func(ctx context.Context, c *volley.Comm) error { return volley.Scatter(ctx, c, 2, ints(9), ints(2)) },
		"recv has 0 elements, not 4": func(ctx context.Context, c *volley.Comm) error { return volley.Allgather(ctx, c, ints(1), nil) },
		"4 members cannot share":     func(ctx context.Context, c *volley.Comm) error { return volley.Alltoall(ctx, c, ints(5), ints(5)) },
		"counts has 3 elements, not 4": func(ctx context.Context, c *volley.Comm) error {
			return volley.Allgatherv(ctx, c, ints(1), ints(3), ones[1:])
		},
		"counts[1] is -1": func(ctx context.Context, c *volley.Comm) error {
			return volley.Scatterv(ctx, c, 2, ints(2), []int{1, -1, 1, 1}, ints(1))
		},
		"counts[0] is 4611686018427387904": func(ctx context.Context, c *volley.Comm) error {
			return volley.ReduceScatter(ctx, c, nil, nil, slices.Repeat([]int{1 << 62}, n), volley.Max[int])
		},
		"recvCounts[3] is 1, with 0 of the 3": func(ctx context.Context, c *volley.Comm) error {
			return volley.Alltoallv(ctx, c, ints(4), ones, ints(3), ones)
		},
	}
	t.Parallel()
	j := setups[0].start(t, n)
	for complaint, call := range calls {
		comms := j.dup()
		errs := j.errors(func(rank int) error {
			if rank == 2 {
				return call(j.ctx, comms[rank])
			}
			return comms[rank].Barrier(j.ctx)
		})
		require.ErrorIs(t, errs[2], volley.ErrInvalid)
		require.ErrorContains(t, errs[2], complaint)
		j.allFailed(errs, 2, complaint, volley.ErrAbandoned)
	}
}

// Each member's arguments are sound by themselves, so only their traffic, or its absence, can tell.
func TestMembersThatDisagree(t *testing.T) {
	const n = 5
	disagreements := map[string]func(i int, t *trial) collective{
		"shorter":      func(i int, t *trial) collective { t.n, t.counts[2] = t.n-1, t.n-1; return collectives[i] },
		"much longer":  func(i int, t *trial) collective { t.n, t.counts[2] = 40_000, 40_000; return collectives[i] },
		"another call": func(i int, _ *trial) collective { return collectives[(i+1)%len(collectives)] },
		"another root": func(i int, t *trial) collective { t.root = 3; return collectives[i] },
	}
	rooted := []string{"bcast", "reduce", "gather", "gatherv", "scatter", "scatterv"}
	onSetups(t, func(t *testing.T, s setup) {
		for name, differ := range disagreements {
			t.Run(name, func(t *testing.T) {
				j := s.start(t, n)
				for i, agreed := range collectives {
					if name == "another root" && !slices.Contains(rooted, agreed.name) {
						continue
					}
					comms := j.dup()
					errs := j.errors(func(rank int) error {
						collective, trial := agreed, trialFor(comms[rank], 20)
						if rank == 2 {
							collective = differ(i, &trial)
							for other := 0; other < n && agreed.name != "allgatherv"; other++ {
								trial.counts[other] = trial.counts[2]
							}
						}
						err := collective.run(j.ctx, comms[rank], trial)
						if err != nil { // so no call has a wrong result, or writes past its buffer
							assert.ErrorIs(t, err, volley.ErrAbandoned, "%s at rank %d", agreed.name, rank)
						}
						return thenBarrier(j.ctx, comms[rank], err)
					})
					j.allFailed(errs, -1, agreed.name, volley.ErrAbandoned)
					assert.ErrorIs(t, errors.Join(errs...), volley.ErrInvalid, "nobody names the cause in %s", agreed.name)
				}
			})
		}
	})
}

// The members ask each other how they stand once they have waited, which must not harm a slow one.
func TestASlowMemberIsWaitedFor(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 4)
		j.each(func(rank int) error {
			for i, collective := range collectives[:4] {
				if rank == i {
					time.Sleep(350 * time.Millisecond)
				}
				if err := collective.run(j.ctx, j.world(rank), trialFor(j.world(rank), 10_000)); err != nil {
					return err
				}
			}
			return j.world(rank).Barrier(j.ctx)
		})
	})
}
