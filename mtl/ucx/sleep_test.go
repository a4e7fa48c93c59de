//go:build ucx && linux && cgo

package ucx

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/mtl"
)

// sleepily calls step after each poll until it is done, and sleeps whenever Arm allows.
func (e *end) sleepily(step func() (done bool)) {
	for e.poll(); !step(); e.poll() {
		if !e.Arm() {
			continue
		}
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(e.Descriptor()), Events: unix.POLLIN}}, int(testenv.Patience.Milliseconds()))
		if !assert.NotZero(e.t, n, "no wake-up came") {
			return
		}
	}
}

// meetAfresh connects again, and swaps a short message and then a long one.
func (e *end) meetAfresh(out []byte) {
	e.Disconnect(e.peer)
	e.connect()
	var injected, sent bool
	e.sleepily(func() bool {
		if !injected {
			injected, _ = e.Inject(e.peer, 0, nil)
		}
		if _, greeted := e.done[0]; injected && greeted && !sent {
			sent, _ = e.Send(2, e.peer, 1, out)
		}
		return len(e.done) == 3
	})
}

func TestSleepersConnectAndTransfer(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b *end) {
		out := make([]byte, 100_000)
		a.pinner.Pin(&out[0])
		for round := 0; round < 8 && !t.Failed(); round++ {
			var ends sync.WaitGroup
			for i, e := range []*end{a, b} {
				e.recv(0, 0, 0, 1)
				e.recv(1, 1, 0, len(out))
				ends.Go(func() {
					time.Sleep(time.Duration(i*round) * time.Millisecond)
					e.meetAfresh(out)
				})
			}
			ends.Wait()
			for op := range mtl.Op(3) {
				require.NoError(t, a.await(op).Err)
				require.NoError(t, b.await(op).Err)
			}
		}
	})
}
