package conformance

import (
	"errors"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
)

var errRejected = errors.New("btltest: the sink rejects this")

// leave shuts down all of a node's links, and closes it as early as they allow.
func (r *rig) leave(n *node) {
	r.Helper()
	ends := n.allEnds()
	for _, e := range ends {
		e.shutdown()
		e.checkRefusal()
	}
	r.until("Ended after Shutdown", func() bool {
		r.settle(n)
		return !slices.ContainsFunc(ends, func(e *end) bool { return !e.ended })
	})
	n.close()
}

func checkShutdownUnused(r *rig) {
	for _, dialerLeaves := range []bool{true, false} {
		a, b := r.couple()
		if !dialerLeaves {
			a, b = b, a
		}
		r.settle(a, b)
		// What the peer has sent is never read.
		for _, e := range b.allEnds() {
			r.until("room", func() bool { return e.sendFrame(e.introduction(), 0) }, b)
		}
		r.leave(a)
		r.awaitEnded(b.allEnds()...)
	}
}

func checkShutdownLoaded(r *rig) {
	for _, full := range []bool{false, true} {
		near, far := r.link()
		var streams []*transfer
		if _, ok := near.link.(btl.Streamer); ok && full {
			streams = near.streamUntilRefused()
		}
		near.sender(slices.Repeat([]int{8}, 100))()
		if full {
			r.fill(near, near.limits.MaxFrame)
		}
		// Input that is never read, and more that follows the Shutdown.
		far.sender(slices.Repeat([]int{far.limits.MaxFrame}, 100))()
		r.leave(near.node)
		r.until("Ended at the peer", func() bool { return !far.send(8) && far.ended })
		require.NoError(r, far.err)
		require.Equal(r, near.sentCount(), far.received, "frames delivered before Ended")
		requireArrived(r, streams)
	}
}

func checkShutdownBoth(r *rig) {
	near, far := r.link()
	r.fill(near, near.limits.MaxFrame)
	r.fill(far, far.limits.MaxFrame)
	near.shutdown()
	far.shutdown()
	r.awaitEnded(near, far)
}

func (r *rig) requireBroken(near, far *end) {
	r.Helper()
	r.awaitEnded(near, far)
	require.Error(r, near.err, "Ended where the link was aborted")
	require.Error(r, far.err, "Ended at the peer of an aborted link")
}

func checkAbort(r *rig) {
	for _, full := range []bool{false, true} {
		near, far := r.link()
		r.settle(near.node, far.node)
		if full {
			r.fill(near, near.limits.MaxFrame)
			r.fill(far, far.limits.MaxFrame)
		}
		near.abort()
		near.checkRefusal()
		r.requireBroken(near, far)
	}
}

func checkAbortDuringShutdown(r *rig) {
	near, far := r.link()
	r.fill(near, near.limits.MaxFrame)
	near.shutdown()
	near.abort()
	r.until("Ended without the peer's help", func() bool { return near.ended }, near.node)
	require.Error(r, near.err)
	// An Abort cannot take back a Shutdown that has reached the peer whole.
	r.awaitEnded(far)
	require.True(r, far.err != nil || far.caughtUp(), "the peer lost frames, and was told that all is well")
}

func checkSinkError(r *rig) {
	near, far := r.link()
	far.reject = errRejected
	far.expectBreak()
	r.until("room", func() bool { return near.send(8) })
	near.sender([]int{8, 8, 8})()
	r.requireBroken(far, near)
	require.ErrorIs(r, far.err, errRejected)
}
