package coll_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

func (j *job) allFail(requests []volley.Request, causes ...error) {
	j.t.Helper()
	errs := make([]error, len(requests))
	for i, r := range requests {
		errs[i] = wait(j.ctx, r)
	}
	j.allFailed(errs, -1, "the requests, by index,", causes...)
}

// Rank 2 makes no call until the others have seen theirs fail, so the earlier calls are pending all the while.
func TestCancelFailsLaterCallsAndSparesEarlierOnes(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		for i, k := range twoForms {
			for _, before := range []int{0, 3, pastRunning / 2} {
				comms := j.dup()
				var earlier []started
				start := func(c *volley.Comm) {
					for call := range before {
						earlier = append(earlier, twoForms[call%len(twoForms)].start(c, trialFor(c, 1+3000/before)))
					}
				}
				var calls []started
				var later []volley.Request
				for _, c := range comms[:2] {
					start(c)
					trial := trialFor(c, 1+i%2*10_000)
					trial.root = 2 - 2*min(i, 1) // so that rank 0 needs rank 2
					calls, later = append(calls, k.start(c, trial)), append(later, barriers(c, 3)...)
				}
				calls[0].request.Cancel()
				require.ErrorIs(t, calls[0].wait(j.ctx), volley.ErrCanceled, k.name)
				if err := calls[1].wait(j.ctx); err != nil { // it may only send
					require.ErrorIs(t, err, volley.ErrAbandoned, k.name)
				}
				j.allFail(later, volley.ErrAbandoned)
				require.ErrorIs(t, comms[1].Barrier(j.ctx), volley.ErrAbandoned)

				start(comms[2])
				for _, call := range earlier {
					require.NoError(t, call.wait(j.ctx), "before %s", k.name)
				}
				require.ErrorIs(t, comms[2].Barrier(j.ctx), volley.ErrAbandoned)
			}
		}
	})
}

func TestCancelEndsACallThatOnlySends(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 2)
		comms := j.dup()
		earlier, request := comms[0].Ibarrier(), volley.Ibcast(comms[0], 0, make([]byte, 4<<20))
		require.ErrorIs(t, wait(j.briefly(), request), volley.ErrPending)
		request.Cancel()
		require.ErrorIs(t, wait(j.ctx, request), volley.ErrCanceled)
		require.NoError(t, errors.Join(comms[1].Barrier(j.ctx), wait(j.ctx, earlier)))
		require.ErrorIs(t, volley.Bcast(j.ctx, comms[1], 0, make([]byte, 4<<20)), volley.ErrAbandoned)
	})
}

func TestCancelAfterCompletionHasNoEffect(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 2)
	j.each(func(rank int) error {
		var previous volley.Request
		for range 100 {
			request := j.world(rank).Ibarrier()
			previous.Cancel()
			if err := awaitDone(j.ctx, request); err != nil {
				return err
			}
			request.Cancel()
			if err := wait(j.ctx, request); err != nil {
				return err
			}
			previous = request
		}
		return nil
	})
}

// Whenever a member leaves, each call that succeeds has the right result, and the calls before a cancelled one all do.
func TestLeavingAmongPendingCalls(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		const n, count = 4, 80
		j := s.start(t, n)
		for round := range uint64(9 * rounds(10)) {
			comms := j.dup()
			if round%2 == 0 { // these have yet to find their topology
				comms = j.derive(func(world *volley.Comm) (*volley.Comm, error) { return world.Split(j.ctx, 0, 0) })
			}
			j.each(func(rank int) error {
				c, random := comms[rank], rand.New(rand.NewPCG(round, 1))
				leaver, at, lag := random.IntN(n), random.IntN(count-8), random.IntN(8)
				var calls []started
				for i := range count {
					calls = append(calls, twoForms[random.IntN(len(twoForms))].start(c, drawTrial(random, c, 10)))
					if rank == leaver && i == at+lag {
						[]func(){calls[at].request.Cancel, func() { assert.NoError(t, c.Free()) }, c.Revoke}[round%3]()
					}
				}
				causes := [][]error{{volley.ErrAbandoned, volley.ErrCanceled}, {volley.ErrAbandoned, volley.ErrClosed}, {volley.ErrRevoked}}[round%3]
				for i, call := range calls {
					if err := call.wait(j.ctx); err != nil {
						expected := slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
						assert.True(t, expected && (round%3 != 0 || i >= at), "round %d, call %d, left at %d: %v", round, i, at, err)
					}
				}
				return j.ctx.Err()
			})
		}
	})
}

// Rank 2 is late, so the others have calls that run, that find the topology, and that are postponed.
func TestPendingCallsEndWithTheirCommunicator(t *testing.T) {
	abandoned, failed := []error{volley.ErrAbandoned}, []error{volley.ErrProcFailed}
	endings := map[string]struct {
		end          func(*job, *volley.Comm) error
		mine, theirs []error
	}{
		"revoke": {func(_ *job, c *volley.Comm) error { c.Revoke(); return nil }, []error{volley.ErrRevoked}, []error{volley.ErrRevoked}},
		"free":   {func(_ *job, c *volley.Comm) error { return c.Free() }, []error{volley.ErrClosed}, abandoned},
		"close":  {func(j *job, _ *volley.Comm) error { return j.processes[1].Close() }, []error{volley.ErrClosed}, abandoned},
		"death":  {func(j *job, _ *volley.Comm) error { j.kill(2); return nil }, failed, failed},
	}
	onSetups(t, func(t *testing.T, s setup) {
		for name, ending := range endings {
			for _, known := range []bool{false, true} {
				t.Run(fmt.Sprint(name, "-", known), func(t *testing.T) {
					j := s.start(t, 3)
					comms := j.derive(func(world *volley.Comm) (*volley.Comm, error) { return world.Split(j.ctx, 0, 0) })
					if known {
						j.each(func(rank int) error { return comms[rank].Barrier(j.ctx) })
					}
					theirs, mine := barriers(comms[0], pastRunning), barriers(comms[1], pastRunning)
					blocking := make(chan error, 1)
					go func() { blocking <- comms[1].Barrier(j.ctx) }()
					require.NoError(t, ending.end(j, comms[1]))
					j.allFail(mine, ending.mine...)
					j.allFailed([]error{<-blocking}, -1, "the blocking call", ending.mine...)
					j.allFail([]volley.Request{comms[1].Ibarrier()}, ending.mine...)

					late := barriers(comms[2], pastRunning)
					j.allFail(theirs[pastRunning/2:], ending.theirs...) // rank 1 may have done its part of the first ones
					for _, r := range slices.Concat(theirs[:pastRunning/2], late) {
						require.NoError(t, awaitDone(j.ctx, r))
					}
				})
			}
		}
	})
}

func TestAPostponedBlockingCallEndsWithItsContext(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 2)
	earlier, ctx := barriers(j.world(0), pastRunning), j.briefly()
	err := j.world(0).Barrier(ctx)
	require.Error(t, err)
	require.ErrorIs(t, err, ctx.Err())
	require.NoError(t, volley.WaitAll(j.ctx, append(earlier, barriers(j.world(1), pastRunning)...)))
	require.ErrorIs(t, j.world(1).Barrier(j.ctx), volley.ErrAbandoned)
}

func TestMistakesComeThroughTheRequest(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 2)
	for complaint, start := range map[string]func(*volley.Comm) volley.Request{
		"root 2 is not":         func(c *volley.Comm) volley.Request { return volley.Ibcast(c, 2, []int{1}) },
		"string holds pointers": func(c *volley.Comm) volley.Request { return volley.Ibcast(c, 0, []string{""}) },
		"the operation is nil":  func(c *volley.Comm) volley.Request { return volley.Ireduce(c, 0, []int{1}, []int{1}, nil) },
		"recv has 0 elements":   func(c *volley.Comm) volley.Request { return volley.Iallreduce(c, []int{1}, nil, volley.Sum) },
		"counts has 0 elements": func(c *volley.Comm) volley.Request { return volley.IreduceScatter(c, []int{1}, nil, nil, volley.Sum) },
		"elements, not 2":       func(c *volley.Comm) volley.Request { return volley.Iallgather(c, []int{1}, nil) },
		"cannot share":          func(c *volley.Comm) volley.Request { return volley.Ialltoall(c, []int{1}, []int{1}) },
	} {
		comms := j.dup()
		earlier := comms[0].Ibarrier()
		err := wait(j.ctx, start(comms[0]))
		require.ErrorIs(t, err, volley.ErrInvalid)
		require.ErrorContains(t, err, complaint)
		require.NoError(t, errors.Join(comms[1].Barrier(j.ctx), wait(j.ctx, earlier)))
		require.ErrorIs(t, wait(j.ctx, comms[1].Ibarrier()), volley.ErrAbandoned)
	}
}

func TestPendingCallsThatDisagree(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 3)
		errs := j.errors(func(rank int) error {
			c, values := j.world(rank), make([]int, 1+rank/2)
			earlier, odd, later := c.Ibarrier(), volley.Iallreduce(c, values, values, volley.Sum), barriers(c, pastRunning)
			for _, r := range later {
				assert.ErrorIs(t, wait(j.ctx, r), volley.ErrAbandoned)
			}
			assert.NoError(t, wait(j.ctx, earlier))
			return wait(j.ctx, odd)
		})
		j.allFailed(errs, -1, "allreduce", volley.ErrAbandoned)
		assert.ErrorIs(t, errors.Join(errs...), volley.ErrInvalid, "nobody names the cause")
	})
}

func TestAnIntercommunicatorHasOnlyIbarrier(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 5)
	comms := j.inter()
	j.each(func(rank int) error {
		assert.ErrorIs(t, wait(j.ctx, volley.Ibcast(comms[rank], 0, []int{1})), volley.ErrInvalid)
		return wait(j.ctx, comms[rank].Ibarrier())
	})
}

func TestAPanicComesOutOfTheCallThatCollects(t *testing.T) {
	t.Parallel()
	j, value := setups[0].start(t, 2), errors.New("bad operand")
	for _, collector := range collectors {
		for _, shape := range []struct {
			length         int
			across, behind bool
		}{{1, false, false}, {1, false, true}, {3, false, false}, {300, false, false}, {300, false, true}, {3, true, false}, {300, true, true}} {
			comms := j.dup()
			j.waitAtOnce()
			theirs := volley.Iallreduce(comms[1], []int{1}, []int{0}, volley.Sum)
			later := comms[1].Ibarrier()
			mine := volley.Iallreduce(comms[0], []int{1}, []int{0}, func(_, _ []int) { panic(value) })
			if shape.behind { // so that the call's own goroutine runs the Op
				require.NoError(t, awaitDone(j.ctx, mine))
			}
			requests := make([]volley.Request, shape.length)
			requests[shape.length/2] = mine
			if shape.across {
				requests[shape.length-1] = j.world(1).Irecv(0, 0, nil)
			}
			require.PanicsWithValue(t, value, func() { _ = collector.collect(j.ctx, requests) }, "%s of %+v", collector.name, shape)
			assert.Zero(t, requests[shape.length/2], "%s of %+v", collector.name, shape)
			requests[shape.length-1].Cancel()

			require.ErrorIs(t, wait(j.ctx, mine), volley.ErrInvalid, "it has been collected")
			require.NoError(t, awaitDone(j.ctx, theirs))
			j.allFail([]volley.Request{later, comms[0].Ibarrier()}, volley.ErrAbandoned)
		}
	}
}

func TestAnOpThatEndsItsGoroutineLeavesNobodyWaiting(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 2)
	mine := volley.Ireduce(j.world(0), 0, []int{1}, []int{0}, func(_, _ []int) { runtime.Goexit() })
	require.ErrorIs(t, thenBarrier(j.ctx, j.world(1), volley.Reduce(j.ctx, j.world(1), 0, []int{1}, nil, volley.Sum)), volley.ErrAbandoned)
	require.ErrorContains(t, wait(j.ctx, mine), "panicked")
}
