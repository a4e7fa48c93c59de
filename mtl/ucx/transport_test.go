//go:build ucx && linux && cgo

package ucx

import (
	"bytes"
	"context"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
)

// An end is one of two transports, which one goroutine drives.
type end struct {
	mtl.Transport
	t      *testing.T
	ctx    context.Context
	peer   mtl.Peer
	other  *end
	done   map[mtl.Op]mtl.Completion
	pinner runtime.Pinner
	closed bool
}

func openEnd(t *testing.T, row fabrics.Row) *end {
	transport, err := Component.Open(asked(t, strings.Fields(row.Params)...))
	require.NoError(t, err)
	e := &end{Transport: transport, t: t, ctx: testenv.Watchdog(t), done: map[mtl.Op]mtl.Completion{}}
	t.Cleanup(e.close)
	return e
}

// newPeer opens the other end, in place of any earlier one. Neither end has called Connect for it.
func (e *end) newPeer(row fabrics.Row) *end {
	e.other = openEnd(e.t, row)
	e.other.other = e
	return e.other
}

func onPairs(t *testing.T, test func(t *testing.T, a, b *end)) {
	for _, row := range fabrics.Of("ucx") {
		t.Run(row.Name, func(t *testing.T) {
			a := openEnd(t, row)
			test(t, a, a.meet(row))
		})
	}
}

// meet is newPeer, after which both ends call Connect.
func (e *end) meet(row fabrics.Row) *end {
	other := e.newPeer(row)
	e.connect()
	other.connect()
	return other
}

func (e *end) connect() {
	var err error
	e.peer, err = e.Connect(e.other.Address())
	require.NoError(e.t, err)
}

func (e *end) close() {
	if !e.closed {
		e.closed = true
		assert.NoError(e.t, e.Close())
		e.pinner.Unpin()
	}
}

func (e *end) poll() {
	if !e.closed {
		for _, c := range e.Poll() {
			e.done[c.Op] = c
		}
	}
}

func (e *end) until(condition func() bool) {
	for !condition() {
		if e.ctx.Err() != nil {
			e.t.Fatal("it never happened")
		}
		e.poll()
		e.other.poll()
	}
}

func (e *end) await(op mtl.Op) (c mtl.Completion) {
	e.until(func() (ok bool) {
		c, ok = e.done[op]
		return ok
	})
	delete(e.done, op)
	return c
}

func (e *end) inject(bits uint64, payload []byte) {
	e.until(func() bool {
		taken, err := e.Inject(e.peer, bits, payload)
		if err != nil {
			e.t.Fatal(err)
		}
		return taken
	})
}

func (e *end) send(op mtl.Op, bits uint64, buf []byte) {
	e.pinner.Pin(&buf[0])
	e.until(func() bool {
		taken, err := e.Send(op, e.peer, bits, buf)
		require.NoError(e.t, err)
		return taken
	})
}

func (e *end) recv(op mtl.Op, bits, ignore uint64, size int) []byte {
	buf := make([]byte, size)
	e.pinner.Pin(&buf[0])
	taken, err := e.Recv(op, bits, ignore, buf)
	require.True(e.t, taken, "%v", err)
	return buf
}

// greet returns once both ends have connected.
func (e *end) greet() {
	for _, from := range []*end{e, e.other} {
		from.other.recv(0, 0, 0, 1)
		from.inject(0, nil)
		require.NoError(e.t, from.other.await(0).Err)
	}
}

const long = 16 << 20 // more than any queue holds

func TestInjectedAndSentMessagesKeepTheirOrder(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b *end) {
		const count, high = 400, 1 << 63
		size := func(n int) int { return []int{0, 8, 100, a.Limits().Inject, 257, 7999, 8000, 100_000}[n%8] }
		for n := range count {
			if payload := testenv.Random(n, size(n)); len(payload) <= a.Limits().Inject {
				a.inject(high|uint64(n), payload)
				clear(payload)
			} else {
				a.send(mtl.Op(n), high|uint64(n), payload)
			}
		}
		for n := range count {
			buf := b.recv(7, high, high-1, size(n)+1)
			require.Equal(t, mtl.Completion{Op: 7, Bits: high | uint64(n), Len: size(n)}, b.await(7))
			require.True(t, bytes.Equal(append(testenv.Random(n, size(n)), 0), buf), "message %d", n)
			if size(n) > a.Limits().Inject {
				require.NoError(t, a.await(mtl.Op(n)).Err)
			}
		}
	})
}

func TestCancel(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b *end) {
		b.recv(1, 5, 0, 8)
		b.recv(2, 5, 0, 8)
		require.True(t, b.Cancel(1))
		a.inject(5, []byte("ab"))
		require.Equal(t, mtl.Completion{Op: 2, Bits: 5, Len: 2}, b.await(2))
		require.Empty(t, b.done)

		a.inject(5, []byte("abc"))
		a.greet()
		b.recv(1, 5, 0, 8)
		require.False(t, b.Cancel(1))
		require.Equal(t, mtl.Completion{Op: 1, Bits: 5, Len: 3}, b.await(1), "the message was there first")
	})
}

func TestAnArrivalWakesASleeper(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b *end) {
		readable := func() bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(b.Descriptor()), Events: unix.POLLIN}}, 0)
			return n > 0
		}
		a.greet()
		for range 3 {
			b.recv(1, 5, 0, 8)
			b.until(func() bool { return b.Arm() && !readable() })
			a.inject(5, nil)
			for !readable() {
				require.NoError(t, a.ctx.Err())
				a.poll()
			}
			require.NoError(t, b.await(1).Err)
		}
	})
}

func TestDisconnectEndsTransfersWithAPeerThatIsGone(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b *end) {
		a.greet()
		in := a.recv(1, 5, 0, long)
		b.send(1, 5, bytes.Repeat([]byte{1}, long))
		a.send(2, 6, make([]byte, long))
		a.until(func() bool { return in[0] != 0 })
		b.close()
		a.Disconnect(a.peer)
		if a.await(1).Err == nil { // an adapter needs no polls to finish
			assert.Equal(t, long, bytes.Count(in, []byte{1}))
		}
		assert.Error(t, a.await(2).Err)
		_, err := a.Inject(a.peer, 0, nil)
		assert.Error(t, err)
	})
}

func TestPeersMeetAgainAfterPartingAtAnyStage(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b *end) {
		reconnect := func() {
			a.Disconnect(a.peer)
			b.Disconnect(b.peer)
			a.connect()
			b.connect()
		}
		for polls := range 6 {
			for range polls {
				a.poll()
				b.poll()
			}
			reconnect()
			a.greet()
			reconnect()
		}
	})
}

func TestCloseLeavesNoDescriptor(t *testing.T) {
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(entries)
	}
	use := func() {
		onPairs(t, func(_ *testing.T, a, b *end) {
			a.greet()
			a.inject(9, nil)
			a.send(1, 9, make([]byte, 100_000))
			b.recv(1, 8, 0, 8)
			a.greet()
		})
	}
	use() // the first has Go open its poller
	before := descriptors()
	use()
	assert.Equal(t, before, descriptors())
}

func TestNoAllocationPerMessage(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b *end) {
		out, in := make([]byte, 100_000), make([]byte, 100_000)
		a.pinner.Pin(&out[0])
		b.pinner.Pin(&in[0])
		a.greet()
		assert.Zero(t, testing.AllocsPerRun(50, func() {
			_, _ = b.Recv(1, 1, 0, in[:8])
			a.inject(1, out[:8])
			received := b.await(1).Len
			_, _ = b.Recv(1, 2, 0, in)
			_, _ = a.Send(1, a.peer, 2, out)
			received += b.await(1).Len
			if a.await(1).Err != nil || received != 8+len(out) {
				t.Fatal("a message was lost")
			}
		}))
	})
}
