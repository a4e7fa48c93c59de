package coll_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

var withFT = volley.WithParam("ft", "on")

// silent starts a job whose launcher says nothing of failures.
func (s setup) silent(t *testing.T, n int, opts ...volley.Option) *job {
	return s.startOn(t, strings.Repeat("a", n), opts...)
}

// survivors is each for all but the dead.
func (j *job) survivors(dead []int, f func(rank int) error) {
	j.t.Helper()
	j.each(func(rank int) error {
		if slices.Contains(dead, rank) {
			return nil
		}
		return f(rank)
	})
}

func (j *job) awaitFailures(c *volley.Comm, count int) error {
	for c.Failed().Size() < count && j.ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return j.ctx.Err()
}

func TestEveryMemberLearnsOfAnUnconnectedPeersFailure(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const n = 12
		for _, j := range []*job{s.start(t, n), s.silent(t, n, withFT)} {
			var wildcards []volley.Request
			heard := make([]chan string, n)
			for rank, p := range j.processes {
				wildcards, heard[rank] = append(wildcards, p.World().Irecv(volley.AnySource, 0, nil)), make(chan string, 9)
				for _, handler := range []string{"first", "removed", "second"} {
					remove := p.OnFailure(func(name volley.Name) {
						assert.Equal(t, []int{name.Rank}, worldRanks(p.World().Failed()))
						heard[rank] <- handler
					})
					if handler == "removed" {
						remove()
					}
				}
			}
			j.kill(7)
			j.survivors([]int{7}, func(rank int) error {
				_, err := wildcards[rank].Wait(j.ctx)
				if failure, ok := errors.AsType[*volley.OpError](err); !ok || !errors.Is(err, volley.ErrProcFailed) || failure.Rank != 7 {
					return errors.Join(errors.New("rank 7 is not blamed"), err)
				}
				assert.Equal(t, []int{7}, worldRanks(j.world(rank).Failed()))
				assert.Equal(t, []string{"first", "second"}, []string{<-heard[rank], <-heard[rank]})
				assert.Zero(t, j.processes[rank].Self().Failed().Size())
				return nil
			})
		}
	})
}

func TestNeighboursThatDieTogetherAreAllFound(t *testing.T) {
	t.Parallel()
	j, dead := setups[0].silent(t, 12, withFT), []int{0, 1, 2, 3, 4, 9, 10}
	j.survivors([]int{5, 6, 7, 8, 11}, func(rank int) error { j.kill(rank); return nil })
	j.survivors(dead, func(rank int) error { return j.awaitFailures(j.world(rank), len(dead)) })
	assert.Equal(t, dead, worldRanks(j.world(6).Failed()))
}

func TestRanksThatCloseHaveNotFailed(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.silent(t, 8, withFT, volley.WithParam("failure_timeout", "3s"))
		j.survivors([]int{2, 6}, func(rank int) error { return j.processes[rank].Close() })
		time.Sleep(time.Second)
		for _, rank := range []int{2, 6} {
			assert.Empty(t, worldRanks(j.world(rank).Failed()))
		}
	})
}

func TestAcknowledgingLetsWildcardsWaitAgain(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 4)
	c, other := j.world(0), j.dup()[0]
	assert.Zero(t, c.AckFailed().Size())
	for count, dead := range []int{3, 1} {
		pending := c.Irecv(volley.AnySource, 0, nil)
		j.kill(dead)
		_, err := pending.Wait(j.ctx)
		require.ErrorIs(t, err, volley.ErrProcFailed)
		_, _, err = c.Iprobe(volley.AnySource, 0)
		require.ErrorIs(t, err, volley.ErrProcFailed)
		require.Equal(t, count+1, c.AckFailed().Size())

		pending = c.Irecv(volley.AnySource, 0, nil)
		require.NoError(t, j.world(2).Send(j.ctx, 0, 0, nil))
		status, err := pending.Wait(j.ctx)
		require.NoError(t, err)
		assert.Equal(t, 2, status.Source)
		require.ErrorIs(t, c.Send(j.ctx, dead, 0, nil), volley.ErrProcFailed)
	}
	assert.Equal(t, []int{1, 3}, worldRanks(c.AckFailed()))
	_, _, err := other.Iprobe(volley.AnySource, 0)
	require.ErrorIs(t, err, volley.ErrProcFailed, "each communicator acknowledges for itself")
}

func TestWhatAnOperationReportsHasFailed(t *testing.T) {
	t.Parallel()
	j := setups[0].silent(t, 9)
	j.kill(4)
	require.ErrorIs(t, j.world(0).Send(j.ctx, 4, 0, nil), volley.ErrProcFailed)
	assert.Equal(t, []int{4}, worldRanks(j.world(0).Failed()))
	j.survivors([]int{4}, func(rank int) error {
		assert.ErrorIs(t, j.world(rank).Barrier(j.ctx), volley.ErrProcFailed)
		assert.Equal(t, []int{4}, worldRanks(j.world(rank).Failed()))
		return nil
	})
}

func TestRevokeEndsEverything(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const n = 11
		j, large := s.start(t, n), make([]byte, 1<<20)
		comms := j.dup()
		var ready sync.WaitGroup
		ready.Add(n)
		j.each(func(rank int) error {
			c, next := comms[rank], (rank+5)%n
			pending := []volley.Request{c.Irecv(volley.AnySource, 1, nil), c.Irecv(next, 1, nil), c.Issend(next, 2, nil), c.Isend(next, 2, large)}
			ready.Done()
			if rank == 3 {
				ready.Wait()
				c.Revoke()
			}
			errs := []error{c.Barrier(j.ctx)}
			for _, r := range pending {
				_, err := r.Wait(j.ctx)
				errs = append(errs, err)
			}
			_, dupErr := c.Dup(j.ctx)
			_, groupErr := c.CreateGroup(j.ctx, c.Group(), 0)
			_, tryErr := c.TrySend(next, 0, nil)
			_, probeErr := c.Probe(j.ctx, volley.AnySource, 2)
			for i, err := range append(errs, dupErr, groupErr, tryErr, probeErr, c.Send(j.ctx, rank, 0, nil), c.Warm(j.ctx, next)) {
				assert.ErrorIs(t, err, volley.ErrRevoked, "operation %d at rank %d", i, rank)
			}
			_, err := c.Agree(j.ctx, 0)
			return errors.Join(err, c.Free(), j.world(rank).Barrier(j.ctx))
		})
	})
}

func TestAMatchedTransferOutlivesRevoke(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 2)
		out, in := slices.Repeat([]byte{7}, 1<<20), make([]byte, 1<<20)
		sending := j.world(0).Isend(1, 0, out)
		claimed, err := j.world(1).Mprobe(j.ctx, 0, 0)
		require.NoError(t, err)
		j.world(0).Revoke()
		j.world(1).Revoke()
		require.NoError(t, volley.WaitAll(j.ctx, []volley.Request{sending, claimed.Irecv(in)}))
		assert.True(t, slices.Equal(out, in))
	})
}

// Rank 0 has met nobody, and those that it would tell first are dead, have closed or have freed the
// communicator.
func TestRevokeOutlivesItsSender(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const n = 16
		j, listeners := s.silent(t, n), []int{5, 11}
		comms := j.dup()
		j.survivors([]int{0, 5, 11}, func(rank int) error {
			switch rank % 3 {
			case 0:
				j.kill(rank)
				return nil
			case 1:
				return j.processes[rank].Close()
			}
			return comms[rank].Free()
		})
		comms[0].Revoke()
		require.NoError(t, errors.Join(comms[0].Free(), j.processes[0].Close()))
		for _, rank := range listeners {
			_, err := comms[rank].Recv(j.ctx, rank, 0, nil)
			require.ErrorIs(t, err, volley.ErrRevoked)
		}
	})
}

func TestRevokeReachesAMemberThatIsStillMakingTheCommunicator(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 5)
	j.each(func(rank int) error {
		for round := range 50 * rounds(4) {
			c, err := j.world(rank).Dup(j.ctx)
			if err != nil {
				return err
			}
			if rank == round%5 {
				c.Revoke()
			}
			_, err = c.Recv(j.ctx, rank, 0, nil)
			assert.ErrorIs(t, err, volley.ErrRevoked)
			if err := c.Free(); err != nil {
				return err
			}
		}
		return nil
	})
}

var quiet = volley.WithLogger(slog.New(slog.DiscardHandler))

func TestARankThatIsDeclaredFailedIsToldAndStaysOut(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.silent(t, 4, withFT, quiet)
		told := make(chan int, 4)
		j.processes[2].OnFailure(func(name volley.Name) { told <- name.Rank })
		pending := j.world(2).Irecv(2, 0, nil)
		j.exchange.Announce(2) // falsely
		_, err := pending.Wait(j.ctx)
		require.ErrorIs(t, err, volley.ErrProcFailed)
		require.ErrorContains(t, err, "this rank has been declared failed")
		for rank := range told {
			if rank == 2 {
				break
			}
		}
		_, err = j.world(2).Shrink(j.ctx)
		require.ErrorIs(t, err, volley.ErrClosed)
		j.survivors([]int{2}, func(rank int) error {
			c, err := j.world(rank).Shrink(j.ctx)
			if err == nil {
				assert.Equal(t, []int{0, 1, 3}, worldRanks(c.Group()))
			}
			return err
		})
	})
}
