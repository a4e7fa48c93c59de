package tcp

import (
	"slices"
	"time"

	"github.com/volley/volley/internal/param"
)

// A write that makes a packet costs ten times as much as one that only queues. So for a run of sends with no poll and no pause
// between them, a link turns Nagle's algorithm on: what it writes while a packet is unacknowledged leaves together. The next poll
// turns it off. If the sender does not poll, it is the kernel that holds the end of the burst, so no goroutine has to run for that to
// leave. Only the acknowledgement has to come, which a receiver would delay. So the frames of a burst ask it not to.
//
// A sender that dies with unread input resets the connection, and so loses what the kernel holds.

var nagleParam = param.New("tcp_nagle_after", "8",
	"Short sends to one peer that follow this many back to back share packets, and wait about a round trip for that. 0 never shares.",
	param.Int(0, 1<<20))

// burstGap is the longest pause within a burst. Only the clock tells a burst from a steady feed, whose messages must not be held.
const burstGap = 3 * time.Microsecond

// longestInBurst is what one Ethernet packet holds. Longer frames gain little, and under BBR they lose half their bandwidth.
const longestInBurst = 1400

var epoch = time.Now()

type burst struct {
	poll   uint64 // the poller's count when it began
	length int
	last   time.Duration // when its last write ended
	nagle  bool          // the algorithm is on
}

// countBurst counts a frame that is about to be written, and returns its kind.
func (l *link) countBurst(size int) kind {
	b := &l.burst
	if l.nagleAfter == 0 {
		return frameKind
	}
	if l.held || size > longestInBurst || b.poll != l.poller.polls || b.length > 1 && time.Since(epoch)-b.last > burstGap {
		l.endBurst()
	}
	b.length++
	switch {
	case b.nagle:
	case b.length < max(l.nagleAfter, 2):
		return frameKind
	case b.length > max(l.nagleAfter, 2):
		return l.startNagle()
	}
	return burstKind
}

// startNagle needs the last frame to have left, since that asks for the first acknowledgement. Autocorking or a full window can keep it
// back, and the algorithm would then hold it behind a packet that asks for none. In that case the count starts again.
func (l *link) startNagle() kind {
	if l.blocked || !allTransmitted(l.fd) || setNoDelay(l.fd, false) != nil {
		l.burst.length = 1
		return frameKind
	}
	l.burst.nagle = true
	if !slices.Contains(l.poller.bursting, l) {
		l.poller.bursting = append(l.poller.bursting, l)
	}
	return burstKind
}

// markBurst follows the write.
func (l *link) markBurst() {
	if l.burst.length > 1 {
		l.burst.last = time.Since(epoch)
	}
}

// endBurst sends what the kernel holds.
func (l *link) endBurst() {
	if l.burst.nagle && l.state < closed {
		_ = setNoDelay(l.fd, true) // fails only if the connection has
	}
	l.burst = burst{poll: l.poller.polls}
}

func (p *poller) endBursts() {
	for _, l := range p.bursting {
		l.endBurst()
	}
	clear(p.bursting)
	p.bursting = p.bursting[:0]
}
