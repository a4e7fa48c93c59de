package coll_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

// These are the orders of calls in which one could wait for, or be mistaken for, another.

func anyJob(t *testing.T, n int) *job {
	t.Parallel()
	return setups[0].start(t, n)
}

func TestSendToAFreedCommunicatorWhileItsOwnerMakesAnother(t *testing.T) {
	j := anyJob(t, 2)
	comms := j.dup()
	require.NoError(t, comms[0].Free())
	j.each(func(rank int) error {
		if rank == 1 {
			time.Sleep(200 * time.Millisecond)
			if err := comms[1].Send(j.ctx, 0, 0, make([]byte, 1<<20)); err != nil {
				return err
			}
		}
		_, err := j.world(rank).Dup(j.ctx)
		return err
	})
}

func TestBarrierOnAFreedCommunicatorWhileItsOwnerMakesAnother(t *testing.T) {
	j := anyJob(t, 2)
	comms := j.dup()
	require.NoError(t, comms[0].Free())
	j.each(func(rank int) error {
		if rank == 1 {
			assert.ErrorIs(t, comms[1].Barrier(j.ctx), volley.ErrAbandoned)
		}
		_, err := j.world(rank).Dup(j.ctx)
		return err
	})
}

func (j *job) split(colors ...int) []*volley.Comm {
	return j.derive(func(c *volley.Comm) (*volley.Comm, error) { return c.Split(j.ctx, colors[c.Rank()], 0) })
}

func TestAbandonedCommunicatorIsStillABridge(t *testing.T) {
	colors, remote := []int{0, 0, 1, 0, 1}, []int{2, 0}
	j := anyJob(t, len(colors))
	halves := j.split(colors...)
	j.errors(func(rank int) error {
		if rank == len(colors)-1 {
			return j.world(rank).Barrier(testenv.Ended())
		}
		return j.world(rank).Barrier(j.ctx)
	})
	j.each(func(rank int) (err error) {
		_, err = halves[rank].CreateInter(j.ctx, 0, j.world(rank), remote[colors[rank]], 1)
		return err
	})
}

func TestCreateGroupWithAMemberThatHasFreedTheParent(t *testing.T) {
	j := anyJob(t, 2)
	comms := j.dup()
	require.NoError(t, comms[0].Free())
	_, err := comms[1].CreateGroup(j.ctx, comms[1].Group(), 0)
	require.ErrorIs(t, err, volley.ErrAbandoned)
}

func TestCreateGroupWithNobodyToRelayTheNotice(t *testing.T) {
	j := anyJob(t, 8)
	comms := j.dup()
	g, _ := comms[0].Group().Include(0, 3)
	for _, outsider := range []int{1, 2, 4, 5, 6, 7} {
		require.NoError(t, comms[outsider].Free())
	}
	_, err := comms[0].CreateGroup(testenv.Ended(), g, 0)
	require.ErrorIs(t, err, context.Canceled)
	_, err = comms[3].CreateGroup(j.ctx, g, 0)
	require.ErrorIs(t, err, volley.ErrAbandoned)
}

func TestCreateGroupInDifferentOrders(t *testing.T) {
	j := anyJob(t, 3)
	errs := j.errors(func(rank int) error { // each gives the three in another order
		g, _ := j.world(rank).Group().Include(rank, (rank+1)%3, (rank+2)%3)
		_, err := j.world(rank).CreateGroup(j.ctx, g, 0)
		return err
	})
	j.allFailed(errs, -1, "create_group", volley.ErrInvalid, volley.ErrAbandoned)
}

func TestCreateInterOverAFreedBridge(t *testing.T) {
	j := anyJob(t, 2)
	bridges, halves := j.dup(), j.split(0, 1)
	require.NoError(t, bridges[0].Free())
	_, err := halves[0].CreateInter(j.ctx, 0, bridges[0], 1, 0)
	require.ErrorContains(t, err, "the bridge is closed")
	_, err = halves[1].CreateInter(j.ctx, 0, bridges[1], 0, 0)
	require.ErrorIs(t, err, volley.ErrAbandoned)
}

func (j *job) timedOutInter(half *volley.Comm) {
	short, cancel := context.WithTimeout(j.ctx, 200*time.Millisecond)
	defer cancel()
	_, err := half.CreateInter(short, 0, j.world(0), 1, 0)
	require.ErrorIs(j.t, err, context.DeadlineExceeded)
}

func TestCreateInterAfterTheOtherSideGaveUp(t *testing.T) {
	j := anyJob(t, 2)
	halves := j.split(0, 1)
	j.timedOutInter(halves[0])
	_, err := halves[1].CreateInter(j.ctx, 0, j.world(1), 0, 0)
	require.ErrorIs(t, err, volley.ErrAbandoned)
}

func TestCreateGroupAfterAFailedCreateInter(t *testing.T) {
	j := anyJob(t, 2)
	j.timedOutInter(j.split(0, 1)[0])
	j.each(func(rank int) error {
		_, err := j.world(rank).CreateGroup(j.ctx, j.world(rank).Group(), 0)
		return errors.Join(err, j.world(rank).Barrier(j.ctx))
	})
}

func TestCreateGroupAndCreateInterShareATag(t *testing.T) {
	j := anyJob(t, 2)
	halves := j.split(0, 1)
	j.each(func(rank int) error {
		world, done := j.world(rank), make(chan error)
		go func() {
			time.Sleep(time.Duration(rank) * 200 * time.Millisecond)
			_, err := world.CreateGroup(j.ctx, world.Group(), 0)
			done <- err
		}()
		time.Sleep(time.Duration(1-rank) * 200 * time.Millisecond)
		_, err := halves[rank].CreateInter(j.ctx, 0, world, 1-rank, 0)
		return errors.Join(err, <-done)
	})
}

func TestAnAbandonedCommunicatorGivesCreditBack(t *testing.T) {
	j := anyJob(t, 3)
	j.each(func(rank int) error { return j.world(rank).Barrier(j.ctx) })
	short, cancel := context.WithTimeout(j.ctx, 300*time.Millisecond)
	defer cancel()
	for volley.Bcast(short, j.world(0), 0, make([]byte, 1000)) == nil { // the root runs ahead
		continue
	}
	require.Error(t, volley.Bcast(testenv.Ended(), j.world(2), 0, make([]byte, 1000)))
	for _, to := range []int{2, 1} {
		for sent := false; !sent; time.Sleep(time.Millisecond) {
			var err error
			sent, err = j.world(0).TrySend(to, 0, make([]byte, 1<<20))
			require.NoError(t, errors.Join(err, j.ctx.Err()), "TrySend to rank %d", to)
		}
	}
}

func TestAnOperationThatPanicsLeavesNobodyWaiting(t *testing.T) {
	j := anyJob(t, 3)
	errs := j.errors(func(rank int) (err error) {
		defer func() { _ = recover() }()
		v := []int{1}
		return volley.Allreduce(j.ctx, j.world(rank), v, v, func(_, _ []int) {
			if rank == 0 {
				panic("bad operand")
			}
		})
	})
	j.allFailed(errs, 0, "allreduce", volley.ErrAbandoned)
}

func TestAnOverlapIsRefusedAndShiftsNoLaterCall(t *testing.T) {
	j := anyJob(t, 2)
	results := make(chan error)
	sum := func(rank, v int) (int, error) {
		b := []int{v}
		err := volley.Allreduce(j.ctx, j.world(rank), b, b, volley.Sum)
		return b[0], err
	}
	for range 2 {
		go func() { _, err := sum(0, 1); results <- err }()
	}
	require.ErrorContains(t, <-results, "use Dup")
	_, err := sum(1, 1)
	require.NoError(t, errors.Join(err, <-results))
	go func() { _, err := sum(0, 100); results <- err }()
	got, err := sum(1, 10)
	require.ErrorIs(t, <-results, volley.ErrAbandoned)
	require.ErrorIs(t, err, volley.ErrAbandoned, "rank 1's second sum is %d", got)
}

func TestFinishingAndLeavingDoesNotFailASlowMember(t *testing.T) {
	for i, collective := range collectives {
		t.Run(collective.name, func(t *testing.T) {
			t.Parallel()
			j := setup{"striped", "btl=tcp tcp_links=3"}.start(t, 3)
			comms := j.dup()
			j.each(func(rank int) error {
				if rank == i%3 {
					time.Sleep(200 * time.Millisecond) // just as the others ask
				}
				return errors.Join(collective.run(j.ctx, comms[rank], trialFor(comms[rank], 100_000)), comms[rank].Free(), j.processes[rank].Close())
			})
		})
	}
}
