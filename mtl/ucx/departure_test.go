//go:build ucx && linux && cgo

package ucx

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
)

// The peer's last message makes the next poll read before it writes, so that it is the write which fails.
func TestAPeerLeavesWhileALongSendWaitsForRoom(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b *end) {
		a.greet()
		in := b.recv(1, 5, 0, long)
		a.send(1, 5, bytes.Repeat([]byte{1}, long))
		a.until(func() bool { return in[0] != 0 })
		a.pollTimes(1000) // more than it takes to fill a socket
		taken, err := b.Inject(b.peer, 6, nil)
		require.True(t, taken, "%v", err)
		b.close()
		a.poll()
		a.Disconnect(a.peer)
		assert.Error(t, a.await(1).Err)
	})
}

func (e *end) pollTimes(count int) {
	for range count {
		e.poll()
	}
}

// recvLong posts the operation 1, for the bits 5.
func (e *end) recvLong(size int) []byte {
	buf := make([]byte, size)
	e.pinner.Pin(&buf[0])
	taken, err := e.Transport.(mtl.PeerReceiver).RecvFrom(1, e.peer, 5, buf)
	require.True(e.t, taken, "%v", err)
	return buf
}

// Each end has filled the other's queue.
func TestDisconnectEndsTransfersWithAPeerThatHasStopped(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b *end) {
		a.greet()
		in, out := a.recvLong(long), b.recvLong(long)
		b.send(2, 5, bytes.Repeat([]byte{1}, long))
		a.send(2, 5, bytes.Repeat([]byte{1}, long))
		a.until(func() bool { return in[0] != 0 && out[0] != 0 })
		a.pollTimes(1000)
		a.Disconnect(a.peer)
		a.pollTimes(10)
		require.Len(t, a.done, 2)
		clear(in)
		for range 1000 {
			b.poll()
			a.poll()
		}
		assert.Equal(t, long, bytes.Count(in, []byte{0}))
	})
}

// The poll that finds the peer's goodbye also finds room in the socket.
func TestBothEndsDisconnectWhileALongSendWaitsForRoom(t *testing.T) {
	for range 6 { // UCX would call through a random byte, which need not crash
		onPairs(t, func(t *testing.T, a, b *end) {
			a.greet()
			in := b.recvLong(long)
			a.send(1, 5, bytes.Repeat([]byte{1}, long))
			a.until(func() bool { return in[0] != 0 })
			a.pollTimes(1000)
			a.Disconnect(a.peer)
			a.pollTimes(10)
			require.Contains(t, a.done, mtl.Op(1), "the send needs nothing of the peer to end")
			b.pollTimes(1000)
			b.Disconnect(b.peer)
			b.pollTimes(10)
			require.Contains(t, b.done, mtl.Op(1), "nor does the receive")
			a.pollTimes(10)
		})
	}
}

// leaveInMidTransfer starts long and short messages both ways. The ends then poll, and part, in a random order.
func leaveInMidTransfer(a, b *end, random *rand.Rand) {
	const size = 6 << 20
	for _, e := range []*end{a, b} {
		clear(e.done)
		e.other.recvLong(size)
		e.send(2, 5, testenv.Noise(0, size))
	}
	steps := []func(){
		func() { a.pollTimes(1 << random.IntN(6)) }, func() { b.pollTimes(1 << random.IntN(6)) },
		func() { a.Arm() }, func() { _, _ = a.Inject(a.peer, 6, nil) },
	}
	disconnect := sync.OnceFunc(func() { a.Disconnect(a.peer) })
	departures := []func(){disconnect, func() { b.Disconnect(b.peer) }, b.close}
	random.Shuffle(2, func(i, j int) { departures[i], departures[j] = departures[j], departures[i] })
	for _, depart := range append(departures[random.IntN(3):], disconnect) {
		for range random.IntN(6) {
			steps[random.IntN(len(steps))]()
		}
		depart()
	}
	if !a.Cancel(1) {
		a.await(1)
	}
	a.await(2)
}

func TestAPeerLeavesAtAnyStepOfATransfer(t *testing.T) {
	rounds := 40
	if testenv.Long() {
		rounds = 1000
	}
	for _, row := range fabrics.Of("ucx") {
		t.Run(row.Name, func(t *testing.T) {
			for seed := range uint64(rounds) {
				a := openEnd(t, row)
				a.newPeer(row).connect()
				a.connect()
				a.greet()
				leaveInMidTransfer(a, a.other, rand.New(rand.NewPCG(seed, 0)))
				a.close()
			}
		})
	}
}

// leaveWhileConnecting takes the steps of connecting in a random order, and closes the peer part of the way through.
func leaveWhileConnecting(a, b *end, random *rand.Rand) {
	connect := sync.OnceFunc(a.connect)
	steps := []func(){
		connect, sync.OnceFunc(b.connect), a.poll, b.poll,
		func() { a.Arm() }, func() { b.Arm() }, // these make less progress than Poll
		func() { time.Sleep(100 * time.Microsecond) }, // UCX accepts connections on a thread of its own
	}
	for range random.IntN(30) {
		steps[random.IntN(len(steps))]()
	}
	connect()
	b.close()
	a.pollTimes(10 * random.IntN(3))
	a.Disconnect(a.peer)
}

func TestAPeerLeavesAtAnyStepOfConnecting(t *testing.T) {
	survivors := 60
	if testenv.Long() {
		survivors = 300
	}
	for _, row := range fabrics.Of("ucx") {
		t.Run(row.Name, func(t *testing.T) {
			for seed := range uint64(survivors) {
				a, random := openEnd(t, row), rand.New(rand.NewPCG(seed, 0))
				for range 5 {
					leaveWhileConnecting(a, a.newPeer(row), random)
				}
				a.newPeer(row).connect()
				a.connect()
				a.greet()
				a.close()
				a.other.close()
			}
		})
	}
}

func TestAPeerMayConnectLongAfterThisEnd(t *testing.T) {
	for _, row := range fabrics.Of("ucx") {
		t.Run(row.Name, func(t *testing.T) {
			a := openEnd(t, row)
			b := a.newPeer(row)
			a.connect()
			for range 1000 {
				a.poll()
				b.poll()
			}
			b.connect()
			a.greet()
		})
	}
}
