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
)

// The peer's last message makes the next poll read before it writes, so that it is the write which fails.
func TestAPeerLeavesWhileALongSendWaitsForRoom(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b *end) {
		a.greet()
		in := b.recv(1, 5, 0, long)
		a.send(1, 5, bytes.Repeat([]byte{1}, long))
		a.until(func() bool { return in[0] != 0 })
		for range 1000 { // more than it takes to fill a socket
			a.poll()
		}
		taken, err := b.Inject(b.peer, 6, nil)
		require.True(t, taken, "%v", err)
		b.close()
		a.poll()
		a.Disconnect(a.peer)
		assert.Error(t, a.await(1).Err)
	})
}

// leaveWhileConnecting takes the steps of connecting in a random order, and closes the peer part of the way through.
func leaveWhileConnecting(a, b *end) {
	connect := sync.OnceFunc(a.connect)
	steps := []func(){
		connect, sync.OnceFunc(b.connect), a.poll, b.poll,
		func() { a.Arm() }, func() { b.Arm() }, // these make less progress than Poll
		func() { time.Sleep(100 * time.Microsecond) }, // UCX accepts connections on a thread of its own
	}
	for range rand.IntN(30) {
		steps[rand.IntN(len(steps))]()
	}
	connect()
	b.close()
	for range 10 * rand.IntN(3) {
		a.poll()
	}
	a.Disconnect(a.peer)
}

func TestAPeerLeavesAtAnyStepOfConnecting(t *testing.T) {
	survivors := 60
	if testenv.Long() {
		survivors = 300
	}
	for _, row := range fabrics.Of("ucx") {
		t.Run(row.Name, func(t *testing.T) {
			for range survivors {
				a := openEnd(t, row)
				for range 5 {
					leaveWhileConnecting(a, a.newPeer(row))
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
