package coll_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

func TestSplitOrdersByKeyAndThenRank(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 7)
	colors, keys := []int{5, 0, 5, -1, 5, 0, 5}, []int{2, 0, -9, 0, 2, -1, 1}
	comms := j.derive(func(c *volley.Comm) (*volley.Comm, error) { return c.Split(j.ctx, colors[c.Rank()], keys[c.Rank()]) })
	require.Nil(t, comms[3])
	for _, members := range [][]int{{2, 6, 0, 4}, {5, 1}} {
		for rank, member := range members {
			c := comms[member]
			assert.Equal(t, members, worldRanks(c.Group()))
			assert.Equal(t, [2]int{rank, len(members)}, [2]int{c.Rank(), c.Size()})
		}
	}
	sent := comms[4].Isend(0, 9, nil)
	status, err := comms[2].Recv(j.ctx, volley.AnySource, volley.AnyTag, nil)
	require.NoError(t, errors.Join(err, volley.WaitAll(j.ctx, []volley.Request{sent})))
	assert.Equal(t, volley.Status{Source: 3, Tag: 9}, status)
}

func TestSplitSharedSplitsByHost(t *testing.T) {
	t.Parallel()
	j := setups[0].startOn(t, "abacb")
	comms := j.derive(func(c *volley.Comm) (*volley.Comm, error) { return c.SplitShared(j.ctx) })
	for rank, want := range [][]int{{0, 2}, {1, 4}, {0, 2}, {3}, {1, 4}} {
		assert.Equal(t, want, worldRanks(comms[rank].Group()))
	}
}

// The first member to finish making a communicator sends on it while others are still making it.
func TestANewCommunicatorKeepsEarlyMessagesApart(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const n = 6
		j := s.start(t, n)
		j.each(func(rank int) error {
			world := j.world(rank)
			stray := world.Irecv(volley.AnySource, volley.AnyTag, nil)
			for round := range 30 * rounds(5) {
				c, err := world.Dup(j.ctx)
				if err != nil {
					return err
				}
				got, size := make([]byte, 1<<17), 1<<(round%18)
				status, err := c.Sendrecv(j.ctx, (rank+1)%n, round, make([]byte, size), volley.AnySource, volley.AnyTag, got)
				assert.Equal(t, volley.Status{Source: (rank + n - 1) % n, Tag: round, Len: size}, status)
				if err := errors.Join(err, c.Free()); err != nil {
					return err
				}
			}
			_, done, err := stray.Test()
			assert.False(t, done)
			return err
		})
	})
}

func TestCreateGroupNeedsOnlyItsMembers(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 7)
		groups := [][]int{{4, 1, 2}, {2, 1, 5, 0, 3}, {1}} // rank 6 never calls
		j.each(func(rank int) error {
			errs := make(chan error)
			for tag, ranks := range groups {
				go func() {
					g, _ := j.world(rank).Group().Include(ranks...)
					if _, member := g.Rank(j.world(rank).Group().Name(rank)); !member {
						errs <- nil
						return
					}
					c, err := j.world(rank).CreateGroup(j.ctx, g, tag)
					if err == nil {
						assert.Equal(t, ranks, worldRanks(c.Group()))
						err = runRandom(j.ctx, c, 1, 1, 8)
					}
					errs <- err
				}()
			}
			return errors.Join(<-errs, <-errs, <-errs)
		})
		outside, err := j.world(6).CreateGroup(j.ctx, j.processes[0].Self().Group(), 0)
		require.NoError(t, err)
		assert.Nil(t, outside)
	})
}

func TestCreateGroupWithAMemberThatLeaves(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 5)
	errs := j.errors(func(rank int) error {
		_, err := j.world(rank).CreateGroup(j.ctx, j.world(rank).Group(), min(rank, 1)-1)
		return err
	})
	require.ErrorIs(t, errs[0], volley.ErrInvalid)
	j.allFailed(errs, 0, "create_group", volley.ErrAbandoned)
}

func TestFree(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 2)
		comms := j.dup()
		a, b, large := comms[0], comms[1], make([]byte, 1<<20)
		queued := []volley.Request{b.Isend(0, 1, nil), b.Isend(0, 1, large)}
		_, err := a.Probe(j.ctx, 1, 1)
		require.NoError(t, err)
		pending := []volley.Request{a.Irecv(1, 2, nil), a.Irecv(volley.AnySource, 2, nil), a.Issend(1, 3, nil), a.Isend(1, 3, large)}
		inBarrier := make(chan error)
		go func() { inBarrier <- a.Barrier(j.ctx) }()

		require.NoError(t, a.Free())
		require.ErrorIs(t, <-inBarrier, volley.ErrClosed)
		for _, r := range append(pending, a.Isend(1, 0, nil), a.Irecv(1, 1, nil)) {
			_, err := r.Wait(j.ctx)
			require.ErrorIs(t, err, volley.ErrClosed)
		}
		require.ErrorIs(t, a.Free(), volley.ErrClosed)
		require.NoError(t, volley.WaitAll(j.ctx, queued))
		for range 2000 { // more than the credit, which must come back
			require.NoError(t, b.Send(j.ctx, 0, 1, large[:4000]))
		}
		err = thenBarrier(j.ctx, b, b.Barrier(j.ctx))
		require.ErrorIs(t, err, volley.ErrAbandoned)
		require.NotErrorIs(t, err, volley.ErrInvalid)
		require.ErrorIs(t, j.world(0).Free(), volley.ErrInvalid)
		require.ErrorIs(t, j.processes[0].Self().Free(), volley.ErrInvalid)
	})
}

type closer func() error

func (c closer) Close() error { return c() }

func TestAttributes(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 1)
	c := j.dup()[0]
	var closed []int
	errBusy := errors.New("busy")
	for key := range 3 {
		c.SetAttr(key, closer(func() error {
			closed = append(closed, key)
			if len(closed) == 2 {
				return errBusy
			}
			return c.Barrier(j.ctx)
		}))
	}
	c.SetAttr("name", "old")
	c.SetAttr("name", "new")
	c.SetAttr("gone", 1)
	c.SetAttr("gone", nil)
	assert.Equal(t, "new", c.Attr("name"))
	assert.Nil(t, c.Attr("gone"))
	assert.Nil(t, j.world(0).Attr("name"))

	require.ErrorIs(t, c.Free(), errBusy)
	require.NoError(t, c.Barrier(j.ctx))
	assert.NotNil(t, c.Attr(1))
	require.NoError(t, c.Free())
	assert.Equal(t, []int{2, 1, 1, 0}, closed)
}

// inter joins the even ranks to the odd ones. Each side's leader is its rank 1.
func (j *job) inter() []*volley.Comm {
	return j.derive(func(world *volley.Comm) (*volley.Comm, error) {
		side := world.Rank() % 2
		half, err := world.Split(j.ctx, side, 0)
		if err != nil {
			return nil, err
		}
		return half.CreateInter(j.ctx, 1, world, 3-side, 42)
	})
}

func TestIntercommunicator(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 5)
		comms, sides := j.inter(), [][]int{{0, 2, 4}, {1, 3}}
		j.each(func(rank int) error {
			c, err := comms[rank].Dup(j.ctx)
			if err != nil {
				return err
			}
			local, remote := sides[rank%2], sides[1-rank%2]
			assert.True(t, c.IsInter())
			assert.Equal(t, [][]int{local, remote, {rank / 2, len(local)}}, [][]int{worldRanks(c.Group()), worldRanks(c.RemoteGroup()), {c.Rank(), c.Size()}})
			assert.ErrorIs(t, c.Send(j.ctx, len(remote), 0, nil), volley.ErrInvalid)
			assert.ErrorIs(t, volley.Bcast(j.ctx, c, 0, []int{1}), volley.ErrInvalid)
			_, err = c.Split(j.ctx, 0, 0)
			assert.ErrorIs(t, err, volley.ErrInvalid)

			var sends []volley.Request
			for to := range remote {
				sends = append(sends, c.Isend(to, rank, nil))
			}
			for range remote {
				status, err := c.Recv(j.ctx, volley.AnySource, volley.AnyTag, nil)
				if err != nil {
					return err
				}
				assert.Equal(t, remote[status.Source], status.Tag)
			}
			return errors.Join(volley.WaitAll(j.ctx, sends), c.Barrier(j.ctx), c.Free())
		})
		assert.False(t, j.world(0).IsInter())
		assert.Zero(t, j.world(0).RemoteGroup().Size())
	})
}

func TestMerge(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 5)
	comms := j.inter()
	for high, want := range map[[2]bool][]int{
		{true, false}: {1, 3, 0, 2, 4}, {false, true}: {0, 2, 4, 1, 3}, {true, true}: {0, 2, 4, 1, 3}, {false, false}: {0, 2, 4, 1, 3},
	} {
		j.each(func(rank int) error {
			c, err := comms[rank].Merge(j.ctx, high[rank%2])
			if err != nil {
				return err
			}
			assert.Equal(t, want, worldRanks(c.Group()), "%v", high)
			return runRandom(j.ctx, c, 1, 1, 8)
		})
	}
	j.allFailed(j.errors(func(rank int) error {
		_, err := comms[rank].Merge(j.ctx, rank == 2)
		return err
	}), -1, "a side that is divided", volley.ErrInvalid)
	_, err := j.world(0).Merge(j.ctx, true)
	require.ErrorIs(t, err, volley.ErrInvalid)
}

func TestCreateInterWithAMemberThatLeaves(t *testing.T) {
	t.Parallel()
	const n = 6
	j := setups[0].start(t, n)
	for leaver := range n {
		halves := j.derive(func(c *volley.Comm) (*volley.Comm, error) { return c.Split(j.ctx, c.Rank()%2, 0) })
		errs := j.errors(func(rank int) error {
			leader := 1
			if rank == leaver && rank/2 != leader {
				leader = -1
			} else if rank == leaver {
				assert.NoError(t, halves[rank].Free())
			}
			_, err := halves[rank].CreateInter(j.ctx, leader, j.world(rank), 3-rank%2, 42)
			return err
		})
		require.Error(t, errs[leaver])
		j.allFailed(errs, leaver, fmt.Sprint("without rank ", leaver), volley.ErrAbandoned)
	}
	j.inter() // the bridge holds no remains
}
