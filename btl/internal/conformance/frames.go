package conformance

import (
	"math"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys/race"
)

// maxBacklog is more than any link should take while its peer reads nothing.
const maxBacklog = 128 << 20

// frameSizes returns every size up to 8 KiB and near the limit or a power of two, and a dense
// sample of the rest.
func frameSizes(limit int) (sizes []int) {
	const near = btl.MaxHeader + 16
	for size := 1; size <= limit; size++ {
		above := 1 << bits.Len(uint(size))
		if size <= 8<<10 || limit-size < near || above-size < near || size-above/2 < near || size%(above/256+1) == 0 {
			sizes = append(sizes, size)
		}
	}
	return sizes
}

// sender returns a function that offers the frames that are left, and reports whether all are taken.
func (e *end) sender(sizes []int) func() bool {
	return func() bool {
		for len(sizes) > 0 && e.send(sizes[0]) {
			sizes = sizes[1:]
		}
		return len(sizes) == 0
	}
}

// exchange has some ends send frames at the same time, and waits until all have arrived.
func (r *rig) exchange(sizes []int, ends ...*end) {
	r.Helper()
	var senders []func() bool
	for _, e := range ends {
		senders = append(senders, e.sender(sizes))
	}
	r.until("frames to be taken and delivered", func() bool {
		done := true
		for i, sendRest := range senders {
			done = sendRest() && ends[i].far.caughtUp() && done
		}
		return done
	})
}

// fill sends until the link refuses although its own process has nothing left to do.
func (r *rig) fill(e *end, size int) {
	r.Helper()
	for total := 0; ; r.settle(e.node) {
		before := total
		for e.send(size) {
			total += size
			if total > maxBacklog {
				require.True(r, r.loopback, "the link takes frames without bound")
				return
			}
		}
		if total == before || r.loopback {
			return
		}
	}
}

func checkSizes(r *rig) {
	near, far := r.link()
	sizes := frameSizes(near.limits.MaxFrame)
	r.exchange(sizes, near)
	slices.Reverse(sizes)
	r.exchange(sizes, far)
}

func checkBackPressure(r *rig) {
	near, far := r.link()
	for _, size := range []int{near.limits.MaxFrame, btl.MinFrame - 1} {
		r.fill(near, size)
		r.fill(far, size)
		r.exchange(slices.Repeat([]int{size}, 50), near, far)

		// With nothing coming the other way, only room can wake the sender.
		r.fill(near, size)
		r.until("room on a link that refused a frame", func() bool { return near.node.phase != asleep && near.send(size) || r.loopback })
		r.exchange(nil, near)
	}
}

func checkWakeUp(r *rig) {
	near, far := r.link()
	// Bursts of growing length give a transport the chance to change how it polls.
	for burst := range 40 {
		r.settle(r.nodes...)
		for range burst + 1 {
			r.until("room", func() bool { return near.send(8) })
			r.until("a frame to wake its receiver", far.caughtUp)
		}
		near, far = far, near
	}
}

// spin polls without ever arming, as the library does while it is busy.
func (r *rig) spin(done func() bool) {
	for i := 1; !done() && !r.Failed(); i++ {
		for _, n := range r.nodes {
			n.poll(i%8 == 0)
			n.phase = sweeping
		}
		if i%1024 == 0 {
			runtime.Gosched()
			require.NoError(r, r.ctx.Err(), "polling does not move frames")
		}
	}
}

func checkAllocations(r *rig) {
	const runs = 200
	near, far := r.link()
	for _, size := range []int{8, min(near.limits.MaxFrame, btl.MaxStream)} {
		roundTrip := func() {
			for _, e := range [...]*end{near, far} {
				r.spin(func() bool { return e.send(size) })
				r.spin(e.far.caughtUp)
			}
		}
		for range runs {
			roundTrip()
		}
		assert.LessOrEqual(r, testing.AllocsPerRun(runs, roundTrip), 2*allowedAllocations(near.link, size), "allocations for each round trip of %d bytes", size)
	}
}

// allowedAllocations is 0, but for what crypto/tls needs: an object for each record that it reads, and for each wait for the rest of one.
func allowedAllocations(link btl.Link, size int) float64 {
	switch encrypter, ok := link.(btl.Encrypter); {
	case !ok || !encrypter.Encrypted():
		return 0
	case race.Enabled: // which has a sync.Pool drop what it is given
		return math.Inf(1)
	}
	return float64(1 + 2*(size/secure.RecordPayload))
}

// checkConcurrent gives each process a goroutine, so that frames and room race with going to sleep.
func checkConcurrent(r *rig) {
	near, far := r.link()
	flood := slices.Repeat([]int{near.limits.MaxFrame, 100, 1}, min(200, (16<<20)/near.limits.MaxFrame+1))
	var both sync.WaitGroup
	var finished atomic.Int32
	for turn, e := range []*end{far, near} {
		both.Go(func() {
			const rounds = 2000
			await := func(what string, done func() bool) {
				assert.True(r, r.drive(done, e.node) || r.Failed(), "still waiting for %s", what)
			}
			for round := 0; round < rounds && !r.Failed(); round++ {
				await("a frame", func() bool { return e.received > round+turn })
				await("room", func() bool { return e.send(8) })
			}
			await("room", e.sender(flood))
			await("the last frame", func() bool { return e.received > rounds+len(flood) })
			finished.Add(1)
			await("the peer", func() bool { return finished.Load() == 2 })
		})
	}
	both.Wait()
}

func checkManyPeers(r *rig) {
	nodes := r.mesh(5)
	var ends []*end
	for _, n := range nodes {
		ends = append(ends, n.allEnds()...)
	}
	r.exchange(slices.Repeat([]int{1, btl.MinFrame, ends[0].limits.MaxFrame}, 10), ends...)

	// While one link is busy, each of the others has a turn.
	busy := nodes[0].allEnds()[0]
	for _, quiet := range nodes[0].allEnds()[1:] {
		r.spin(func() bool { return quiet.far.send(8) })
		r.spin(func() bool {
			busy.far.send(8)
			return quiet.caughtUp()
		})
	}
}

// offers skips a check unless the link implements T.
func offers[T any](e *end) T {
	feature, ok := e.link.(T)
	if !ok {
		e.node.rig.finish()
		e.node.rig.Skip("the link does not implement this")
	}
	return feature
}

func checkBatcher(r *rig) {
	near, far := r.link()
	batcher := offers[btl.Batcher](near)
	limit := near.limits.MaxFrame
	for _, sizes := range [][]int{nil, {1}, slices.Repeat([]int{8}, 10_000), slices.Repeat([]int{9, limit, limit / 2, 200}, 100)} {
		r.settle(r.nodes...)
		r.until("batches to be delivered", func() bool {
			near.node.locked(func() {
				batcher.Hold()
				defer batcher.Flush()
				for len(sizes) > 0 && near.sendLocked(sizes[0]) {
					sizes = sizes[1:]
				}
			})
			return len(sizes) == 0 && far.caughtUp()
		})
		r.exchange([]int{8}, near)
	}
}
