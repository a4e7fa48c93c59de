package pml_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml"
	"github.com/volley/volley/pml/cm/wire"
)

// A slowEnd is late with the completions of sends, and of receives for slowTag, as the contract allows.
type slowEnd struct {
	*end
	slow     map[mtl.Op]bool
	withheld []mtl.Completion
	lateness *lateness
}

const slowTag = 77

// lateness is guarded by the network's lock.
type lateness struct {
	sends       bool
	untilCancel bool // or for good
	posted      int
	withheld    int
}

func startSlow(t *testing.T, late *lateness, settings string) (context.Context, *network, []*volley.Process) {
	n := newNetwork()
	component := n.component("net", mtl.PriorityHardware)
	open := component.Open
	component.Open = func(config mtl.Config) (mtl.Transport, error) {
		e, err := open(config)
		return &slowEnd{end: e.(*end), slow: map[mtl.Op]bool{}, lateness: late}, err
	}
	pml.Offer(t, component)
	return testenv.Watchdog(t), n, start(t, settings, settings)
}

func (e *slowEnd) Send(op mtl.Op, to mtl.Peer, bits uint64, buf []byte) (bool, error) {
	taken, err := e.end.Send(op, to, bits, buf)
	defer e.lock()()
	e.slow[op] = taken && e.lateness.sends
	return taken, err
}

func (e *slowEnd) Recv(op mtl.Op, bits, ignore uint64, buf []byte) (bool, error) {
	taken, err := e.end.Recv(op, bits, ignore, buf)
	defer e.lock()()
	e.slow[op] = taken && ignore != 0 && bits&wire.TagMask == slowTag
	if e.slow[op] {
		e.lateness.posted++
	}
	return taken, err
}

func (e *slowEnd) Cancel(op mtl.Op) bool {
	e.slow[op] = e.slow[op] && !e.lateness.untilCancel
	return e.end.Cancel(op)
}

func (e *slowEnd) Poll() (ready []mtl.Completion) {
	polled := e.end.Poll()
	defer e.lock()()
	e.lateness.withheld -= len(e.withheld)
	e.withheld = slices.DeleteFunc(append(e.withheld, polled...), func(c mtl.Completion) bool {
		late := e.slow[c.Op] && (c.Len > 0 || e.lateness.sends)
		if !late {
			ready = append(ready, c)
		}
		return !late
	})
	e.lateness.withheld += len(e.withheld)
	return ready
}

// exchange binds a channel each way.
func exchange(ctx context.Context, t *testing.T, pair ...*volley.Comm) {
	require.NoError(t, errors.Join(testenv.Together(2, func(rank int) error {
		_, err := pair[rank].Sendrecv(ctx, 1-rank, 0, nil, 1-rank, 0, nil)
		return err
	})...))
}

// postSlow returns a receive that the transport has taken.
func postSlow(ctx context.Context, t *testing.T, n *network, late *lateness, c *volley.Comm) volley.Request {
	for before := n.count(&late.posted); ; {
		r := c.Irecv(1-c.Rank(), slowTag, make([]byte, 1000))
		if n.count(&late.posted) > before {
			return r
		}
		r.Cancel()
		_, err := r.Wait(ctx)
		require.ErrorIs(t, err, volley.ErrCanceled)
		require.NoError(t, ctx.Err())
	}
}

func until(ctx context.Context, t *testing.T, done func() bool) {
	for !done() {
		require.NoError(t, ctx.Err())
		time.Sleep(time.Millisecond)
	}
}

func TestCloseEndsAMatchedReceiveOfAFreedCommunicator(t *testing.T) {
	late := &lateness{}
	ctx, n, ranks := startSlow(t, late, "")
	var pair [2]*volley.Comm
	require.NoError(t, errors.Join(testenv.Together(2, func(rank int) (err error) {
		pair[rank], err = ranks[rank].World().Dup(ctx)
		return err
	})...))
	exchange(ctx, t, pair[:]...)
	r := postSlow(ctx, t, n, late, pair[1])
	require.NoError(t, pair[0].Send(ctx, 1, slowTag, []byte("late")))
	require.NoError(t, pair[1].Free())
	require.NoError(t, ranks[1].Close())
	_, done, err := r.Test()
	require.True(t, done)
	require.ErrorIs(t, err, volley.ErrClosed)
}

func TestRanksCloseWhileTheirReceivesMatchEachOthersCopies(t *testing.T) {
	late := &lateness{untilCancel: true}
	ctx, n, ranks := startSlow(t, late, "failure_timeout=5s")
	exchange(ctx, t, ranks[0].World(), ranks[1].World())
	for _, p := range ranks {
		postSlow(ctx, t, n, late, p.World())
	}
	for rank, p := range ranks {
		until(ctx, t, func() bool {
			sent, err := p.World().TrySend(1-rank, slowTag, make([]byte, 1000))
			require.NoError(t, err)
			return sent
		})
	}
	until(ctx, t, func() bool { return n.count(&late.withheld) == 2 })
	require.NoError(t, errors.Join(testenv.Together(2, func(rank int) error { return ranks[rank].Close() })...))
}

func TestCloseWaitsWhileTheTransportHasAShortMessage(t *testing.T) {
	late := &lateness{sends: true}
	ctx, n, ranks := startSlow(t, late, "")
	require.NoError(t, ranks[0].World().Send(ctx, 1, 0, make([]byte, 200)))
	closed := make(chan error, 1)
	go func() { closed <- ranks[0].Close() }()
	select {
	case err := <-closed:
		require.Fail(t, "Close dropped a send that was under way", "it returned %v", err)
	case <-time.After(200 * time.Millisecond):
	}
	unlock := n.lock()
	late.sends = false
	unlock()
	require.NoError(t, <-closed)
}

func TestARingClosesInTheMiddleOfFirstContact(t *testing.T) {
	for round := range 100 {
		_, ranks := newNetwork().start(t, 3, "failure_timeout=5s")
		require.NoError(t, errors.Join(testenv.Together(3, func(rank int) error {
			ranks[rank].World().Irecv((rank+1)%3, 0, nil)
			time.Sleep(time.Duration(round) * 40 * time.Microsecond)
			return ranks[rank].Close()
		})...), "round %d", round)
	}
}
