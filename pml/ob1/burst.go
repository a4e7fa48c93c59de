package ob1

import (
	"time"

	"github.com/volley/volley/internal/param"
)

var burstParam = param.New("burst_after", "2",
	"On a network, non-blocking sends that follow this many back to back are gathered until the next poll. 0 never gathers.",
	param.Int(0, 1<<20))

const (
	burstGap = 3 * time.Microsecond // between the end of one send and the start of the next, or between two looks
	// A link that packs its frames is cheap to flush, so its peer can start on the first of a burst while the rest are queued.
	mostGathered, mostPacked = 64, 16
	longestGather            = 4 << 10
	// sendsPerLook is how many gathered sends share one look at the clock, which takes half as long as one of them.
	sendsPerLook = 4
)

var epoch = time.Now()

// A burst is a run of small Isends or TrySends to one peer, with no poll and no pause between them. Whoever
// starts one is likely to wait for it next, so its tail may stay in the backlog and leave in one
// batch. Only the clock tells a burst from a steady feed, whose messages must not be held.
type burst struct {
	poll   uint64 // BML.Polls when it began
	length int
	last   time.Duration
}

// countBurst counts a send on a link that batches, and reports whether it should stay queued.
func (p *peer) countBurst(length int) bool {
	b, l := &p.burst, p.layer
	if b.poll != l.Polls || length > longestGather {
		b.poll, b.length = l.Polls, 0
	}
	b.length++
	gathered := b.length - l.burstSize
	if l.burstSize == 0 || gathered <= 0 {
		return false
	}
	if (gathered-1)%sendsPerLook == 0 {
		last := b.last
		b.last = time.Since(epoch)
		if b.last-last > burstGap {
			b.length = 1
			return false
		}
	}
	return gathered&(p.mostGathered-1) != 0
}

// markBurst notes the end of a send that was not gathered, if the next could be. One that was has taken next to no time.
func (p *peer) markBurst() {
	if p.burst.length > 0 && p.burst.length >= p.layer.burstSize {
		p.burst.last = time.Since(epoch)
	}
}
