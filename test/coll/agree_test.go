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

const allFlags = ^uint64(0)

func TestAgreeReportsAFailureUntilAllHaveAcknowledgedIt(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const n = 7
		for _, dead := range []int{0, 1, 6} {
			j := s.silent(t, n)
			j.kill(dead)
			j.survivors([]int{dead}, func(rank int) error {
				c := j.world(rank)
				for round := range 3 {
					if round == 2 || round == 1 && rank != 3 {
						assert.Equal(t, []int{dead}, worldRanks(c.AckFailed()))
					}
					flags, err := c.Agree(j.ctx, allFlags&^(1<<rank))
					assert.Equal(t, allFlags&^(1<<n-1)|1<<dead, flags)
					if round == 2 {
						return err
					}
					if failure, ok := errors.AsType[*volley.OpError](err); !ok || !errors.Is(err, volley.ErrProcFailed) || failure.Rank != dead {
						return errors.Join(fmt.Errorf("round %d does not blame rank %d", round, dead), err)
					}
				}
				return nil
			})
		}
	})
}

func TestAgreeAndShrinkSkipMembersThatLeftInOrder(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 6)
		comms := j.dup()
		j.each(func(rank int) error { return volley.Alltoall(j.ctx, comms[rank], make([]int, 6), make([]int, 6)) })
		j.each(func(rank int) error {
			switch rank {
			case 0:
				return j.processes[0].Close()
			case 1:
				time.Sleep(20 * time.Millisecond) // by when the others wait for it
				return comms[1].Free()
			}
			if _, err := comms[rank].Agree(j.ctx, 1); err != nil {
				return err
			}
			c, err := comms[rank].Shrink(j.ctx)
			if err != nil {
				return err
			}
			assert.Equal(t, []int{2, 3, 4, 5}, worldRanks(c.Group()))
			assert.Zero(t, comms[rank].Failed().Size())
			return errors.Join(comms[rank].Free(), c.Barrier(j.ctx))
		})
	})
}

func TestAgreeGoesOnInTheBackground(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 3)
	for _, flags := range []uint64{0b011, 0b110} {
		_, err := j.world(0).Agree(testenv.Ended(), flags)
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, err, volley.ErrPending)
	}
	j.survivors([]int{0}, func(rank int) error {
		first, err := j.world(rank).Agree(j.ctx, allFlags)
		second, again := j.world(rank).Agree(j.ctx, allFlags)
		assert.Equal(t, []uint64{0b011, 0b110}, []uint64{first, second})
		return errors.Join(err, again)
	})
}

func TestCloseAndFreeEndAnAgree(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 2)
	c := j.dup()[0]
	for i, end := range []func() error{c.Free, j.processes[0].Close} {
		time.AfterFunc(10*time.Millisecond, func() { _ = end() })
		_, err := []*volley.Comm{c, j.world(0)}[i].Agree(j.ctx, 0)
		require.ErrorIs(t, err, volley.ErrClosed)
	}
}

func TestShrinkGivesAFreshCommunicatorAfterAnAbandonedCall(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 5)
	require.Error(t, j.world(2).Barrier(testenv.Ended()))
	j.each(func(rank int) error {
		c, err := j.world(rank).Shrink(j.ctx)
		if err != nil {
			return err
		}
		assert.True(t, c.Group().Equal(j.world(rank).Group()))
		return runRandom(j.ctx, c, 1, 1, 8)
	})
}

func TestRecoveryOnAnIntercommunicator(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j, dead := s.start(t, 7), []int{0, 3}
		comms, sides := j.inter(), [][]int{{2, 4, 6}, {1, 5}}
		j.kill(0)
		j.kill(3)
		comms[5].Revoke()
		j.survivors(dead, func(rank int) error {
			_, err := comms[rank].Recv(j.ctx, 2, 0, nil)
			assert.ErrorIs(t, err, volley.ErrRevoked)
			flags, err := comms[rank].Agree(j.ctx, 0x7f&^(1<<rank))
			assert.ErrorIs(t, err, volley.ErrProcFailed)
			assert.EqualValues(t, 0b1001, flags)
			assert.Equal(t, dead, worldRanks(comms[rank].Failed()))
			comms[rank], err = comms[rank].Shrink(j.ctx)
			if err != nil {
				return err
			}
			assert.Equal(t, [][]int{sides[rank%2], sides[1-rank%2]}, [][]int{worldRanks(comms[rank].Group()), worldRanks(comms[rank].RemoteGroup())})
			return comms[rank].Barrier(j.ctx)
		})
		j.kill(1)
		j.kill(5)
		j.survivors([]int{0, 1, 3, 5}, func(rank int) error {
			c, err := comms[rank].Shrink(j.ctx)
			if err != nil {
				return err
			}
			assert.False(t, c.IsInter())
			return runRandom(j.ctx, c, 1, 1, 8)
		})
	})
}

// survive is the recovery loop. It returns what each Agree and Shrink gave, up to the first round
// without a failure among the given number of members.
func survive(ctx context.Context, world *volley.Comm, left int) (history []string, err error) {
	for c, round := world, uint64(0); ; round++ {
		worked := uint64(1)
		if err := runRandom(ctx, c, round, 1, 12); err != nil {
			if !errors.As(err, new(*volley.OpError)) { // a wrong result
				return nil, err
			}
			worked = 0
			c.Revoke()
		}
		worked, err := c.Agree(ctx, worked)
		if err != nil && !errors.Is(err, volley.ErrProcFailed) {
			return history, err
		}
		history = append(history, fmt.Sprint(worldRanks(c.Group()), worked, err != nil))
		if worked == 1 && err == nil && c.Size() == left {
			return history, nil
		}
		next, err := c.Shrink(ctx)
		if err != nil {
			return history, err
		}
		if c != world {
			_ = c.Free()
		}
		c = next
	}
}

func TestSurvivorsAgreeWhateverFails(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		random := rand.New(rand.NewPCG(7, uint64(len(s.name))))
		for round := range 6 * rounds(4) {
			t.Run(fmt.Sprint(round), func(t *testing.T) {
				n := 3 + random.IntN(7)
				var j *job
				switch round % 3 {
				case 0:
					j = s.start(t, n)
				case 1:
					j = s.silent(t, n)
				default:
					j = s.silent(t, n, withFT)
				}
				dead, after := random.Perm(n)[:1+random.IntN(n-2)], time.Duration(random.IntN(10_000))*time.Microsecond
				for _, rank := range dead {
					after += time.Duration(random.IntN(1000)) * time.Microsecond
					time.AfterFunc(after, func() { j.kill(rank) })
				}
				histories := make([][]string, n)
				j.each(func(rank int) (err error) {
					histories[rank], err = survive(j.ctx, j.world(rank), n-len(dead))
					if slices.Contains(dead, rank) && errors.Is(err, volley.ErrClosed) {
						return nil
					}
					return errors.Join(err, j.processes[rank].Close())
				})
				whole := slices.MaxFunc(histories, func(x, y []string) int { return len(x) - len(y) })
				for rank, history := range histories { // even the dead never saw anything else
					require.True(t, slices.Equal(whole[:len(history)], history), "rank %d had %q, and another %q", rank, history, whole)
					require.True(t, slices.Contains(dead, rank) || len(history) == len(whole))
				}
			})
		}
	})
}
