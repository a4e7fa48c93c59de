package pml_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl/self"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
	"github.com/volley/volley/pml"
	"github.com/volley/volley/pml/cm"
)

// These are for limits that no library here has. The suites in test/ run cm on real ones.

func (n *network) start(t *testing.T, size int, settings string) (context.Context, []*volley.Process) {
	pml.Offer(t, n.component("net", mtl.PriorityHardware))
	return testenv.Watchdog(t), start(t, slices.Repeat([]string{settings}, size)...)
}

func TestMessagesKeepOrderWithinTheLeastLimits(t *testing.T) {
	n := newNetwork()
	ctx, ranks := n.start(t, 2, "eager_budget=8KiB")
	random, messages := rand.New(rand.NewPCG(3, 4)), make([][]byte, 600)
	for i := range messages {
		messages[i] = bytes.Repeat([]byte{byte(i), byte(i >> 8), 7}, random.IntN(1<<random.IntN(11)))
	}
	require.NoError(t, errors.Join(testenv.Together(2, func(rank int) (err error) {
		c := ranks[rank].World()
		for i := 0; i < len(messages) && err == nil; i++ {
			if rank == 1 {
				err = receive(ctx, c, i, messages[i])
			} else if sent, _ := c.TrySend(1, i%5, messages[i]); !sent && i%2 == 0 {
				err = c.Ssend(ctx, 1, i%5, messages[i])
			} else if !sent {
				err = c.Send(ctx, 1, i%5, messages[i])
			}
		}
		return errors.Join(err, ranks[rank].Close())
	})...))
}

// receive takes the next message, in one of several ways.
func receive(ctx context.Context, c *volley.Comm, i int, want []byte) error {
	buf := make([]byte, len(want)+i%3)
	status, err := c.Recv(ctx, []int{0, 0, 0, volley.AnySource}[i%4], []int{i % 5, volley.AnyTag}[i%7%2], buf)
	if err == nil && (status.Tag != i%5 || !bytes.Equal(buf[:status.Len], want)) {
		err = fmt.Errorf("message %d came as %+v, or with the wrong bytes", i, status)
	}
	return err
}

func TestTheTransportMatchesReceivesThatNameTheirSource(t *testing.T) {
	n := newNetwork()
	ctx, ranks := n.start(t, 2, "")
	for tag := range 100 {
		r := ranks[1].World().Irecv(0, tag, nil)
		require.NoError(t, ranks[0].World().Send(ctx, 1, tag, nil))
		_, err := r.Wait(ctx)
		require.NoError(t, err)
	}
	assert.Greater(t, n.count(&n.matched), 50, "it refuses one in eight")
}

func TestChannelsRunOutAndComeBack(t *testing.T) {
	ctx, ranks := newNetwork().start(t, 2, "")
	dup := func() (pair [2]*volley.Comm) {
		require.NoError(t, errors.Join(testenv.Together(2, func(rank int) (err error) {
			pair[rank], err = ranks[rank].World().Dup(ctx)
			return err
		})...))
		return pair
	}
	var pairs [][2]*volley.Comm
	var err error
	for err == nil && len(pairs) < 600 {
		pairs = append(pairs, dup())
		err = pairs[len(pairs)-1][0].Send(ctx, 1, 0, []byte("old"))
	}
	require.ErrorIs(t, err, errors.ErrUnsupported)
	assert.Greater(t, len(pairs), 500)

	// The channel of a freed communicator serves another, which gets none of the old one's messages.
	require.NoError(t, pairs[0][0].Send(ctx, 1, 0, []byte("late")))
	require.NoError(t, pairs[0][1].Free())
	last := pairs[len(pairs)-1]
	for errors.Is(err, errors.ErrUnsupported) && ctx.Err() == nil {
		err = last[0].Send(ctx, 1, 0, []byte("new"))
	}
	require.NoError(t, err)
	got, _, err := last[1].RecvAppend(ctx, 0, 0, nil)
	require.NoError(t, err)
	assert.Equal(t, "new", string(got))
}

func TestPeersAreAddedLazilyUnlessTheWholeJobIsNeeded(t *testing.T) {
	for wholeJob, want := range map[bool][2]int{false: {0, 2}, true: {12, 12}} {
		n := newNetwork()
		n.limits.WholeJob = wholeJob
		ctx, ranks := n.start(t, 4, "")
		atStart := n.count(&n.connected)
		require.NoError(t, ranks[3].World().Send(ctx, 1, 0, nil))
		_, err := ranks[1].World().Recv(ctx, 3, 0, nil)
		require.NoError(t, err)
		assert.Equal(t, want, [2]int{atStart, n.count(&n.connected)})
	}
}

func TestATransportThatDoesNotConnectIsNeitherAHangNorRemembered(t *testing.T) {
	n := newNetwork()
	n.cut = true
	ctx, ranks := n.start(t, 2, "failure_timeout=500ms")
	err := ranks[0].World().Send(ctx, 1, 0, nil)
	require.ErrorIs(t, err, volley.ErrUnreachable)
	require.ErrorContains(t, err, "net made no connection")

	unlock := n.lock()
	n.cut = false
	unlock()
	require.NoError(t, ranks[0].World().Send(ctx, 1, 0, []byte("afresh")))
	got, _, err := ranks[1].World().RecvAppend(ctx, 0, 0, nil)
	require.NoError(t, err)
	require.Equal(t, "afresh", string(got))
}

func TestStatsSeeWhatTheTransportHeld(t *testing.T) {
	ctx, ranks := newNetwork().start(t, 3, "monitor=on")
	for range 3 {
		require.NoError(t, ranks[0].World().Send(ctx, 1, 0, make([]byte, 100)))
	}
	require.NoError(t, ranks[0].World().Send(ctx, 1, 1, nil))
	_, err := ranks[1].World().Recv(ctx, 0, 1, nil)
	require.NoError(t, err)
	stats := ranks[1].Stats()
	assert.Equal(t, [2]int{1, 300}, [2]int{stats.Endpoints, stats.UnexpectedBytes})
	assert.EqualValues(t, 4, ranks[0].Stats().User[ranks[1].World().Group().Name(1)].Messages)
}

func TestAFreedCommunicatorIsCollected(t *testing.T) {
	n := newNetwork()
	n.limits.Maskless = true // so that every receive waits in cm
	pml.Offer(t, n.component("net", mtl.PriorityHardware))
	params, _, err := param.Resolve()
	require.NoError(t, err)
	engine, err := progress.New(params, 1)
	require.NoError(t, err)
	ctx, records := testenv.Watchdog(t), directory.New(sandbox.NewExchange(1, nil).Member(0, ""))
	layer, err := pml.Open(ctx, bml.New(bml.Config{
		Engine: engine, Directory: records, Logger: slog.New(slog.DiscardHandler), Timeout: testenv.Patience, Loopback: self.New(),
	}), params)
	require.NoError(t, err)
	defer layer.Abort() //nolint:errcheck // it has no peer

	c := layer.NewComm(1, records.World(), 0)
	receive, freed := c.Irecv(0, 0, nil), weak.Make(c.(*cm.Comm))
	c.Free()
	_, err = receive.Wait(ctx)
	require.ErrorIs(t, err, volley.ErrClosed)
	runtime.GC()
	assert.Nil(t, freed.Value())
}
