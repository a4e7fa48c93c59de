package plan

import (
	"math"
	"math/bits"
	"time"

	"github.com/volley/volley/btl"
)

const (
	// Eager is the longest payload that one buffer holds with any headers.
	Eager = 8 << 10
	// BufferSize is that of every registered buffer, and so of the longest frame.
	BufferSize = Eager + btl.MaxHeader
	// LeastReceives is the fewest receive buffers that a device works with.
	LeastReceives = 8
	// MaxWindow is the most messages that a peer may have on their way.
	MaxWindow = 128
	// SpareReceives is how many receive buffers are kept beyond a window, for updates of credit.
	SpareReceives = 2
	// MaxMTU is the highest that a path can have.
	MaxMTU = 4096
	// MinMTU is the lowest.
	MinMTU = 256

	usualWindow    = 32
	fullShare      = 32
	extraLinks     = 8  // for successors, and for other jobs
	completionSize = 64 // on most adapters
)

// Device holds an adapter's own limits. With too few MaxReceives for a shared receive queue, each link has a queue of its own.
type Device struct{ MaxSends, MaxReceives, MaxCompletions int }

// Sizes are those of one device's queues and buffers.
type Sizes struct {
	Shared          bool // links share a receive queue
	Receives, Sends int  // buffers to start with
	MostReceives    int  // that may be posted
	MostBuffers     int  // of both kinds

	Completions int // entries
	Depth       int // of each send queue
	Outstanding int // requests in all send queues together, each of which may need a completion
	Share       int // how many of those are kept for each link
	Window      int // messages that each peer may send before it hears that they were taken
	Callers     int // bytes of callers' buffers that may be registered
}

// Locked returns about how much memory the device locks, before any link.
func (s Sizes) Locked() int { return (s.Receives+s.Sends)*BufferSize + s.Completions*completionSize }

// Fit sizes a device that may lock so many bytes. Its buffers and completions get half of that, or the least that works. Callers'
// buffers get three eighths, and the rest is for queue pairs.
func Fit(d Device, lockable, receives, processes int) Sizes {
	s := Sizes{Shared: d.MaxReceives >= LeastReceives, Depth: min(MaxWindow, d.MaxSends), Callers: lockable / 8 * 3}
	peers, capacity := max(processes-1, 1), d.MaxCompletions/4
	if s.Shared {
		capacity = min(capacity, d.MaxReceives)
	}
	affordable := lockable / 16 * 7 / BufferSize
	s.Receives = max(min(receives, capacity, affordable/5*4), LeastReceives)
	s.Sends = max(s.Receives/4, 4)
	s.MostBuffers = min(max(affordable, s.Receives+s.Sends), math.MaxInt32)
	capacity = max(min(capacity, s.MostBuffers/5*4), s.Receives)

	// In a large job the windows add up to more than is posted. Should all peers send at once, their adapters retry.
	s.Window = min(max((s.Receives-SpareReceives)/peers, usualWindow), s.Receives-SpareReceives, MaxWindow)
	if !s.Shared {
		s.Receives = 0
		s.Window = max(min(s.Window, capacity/(peers+1)-SpareReceives, d.MaxSends-SpareReceives), 2)
	}
	links := peers + extraLinks
	s.MostReceives = max(min(links*(s.Window+SpareReceives), capacity), s.Receives)

	wanted := s.MostReceives + 3*fullShare*links
	s.Completions = min(max(min(wanted, lockable/16/completionSize), 2*s.MostReceives, 511), d.MaxCompletions)
	// The remainder is for the completions that a broken link flushes after it has been released.
	s.Outstanding = (s.Completions - s.MostReceives) * 3 / 4
	s.Share = max(min(s.Outstanding/2/links, fullShare, s.Depth/2), 1)
	return s
}

// Foreign returns the sizes for a device that has one link, to a foreign process. They never grow. The completion queue has room for
// every receive and request at once, so nothing that the peer does can overrun it.
func Foreign() Sizes {
	const window, receives, sends, depth, share = 10, 10 + SpareReceives, 6, 14, 4
	return Sizes{
		Window: window, Receives: receives, MostReceives: receives, Sends: sends, MostBuffers: receives + sends,
		Depth: depth, Share: share, Outstanding: depth + share, Completions: receives + depth + share + 1,
	}
}

// ForeignLocked returns about how much memory a foreign link locks, with pages of so many bytes: its buffers, its probe's
// memory, and an adapter's send, receive and completion queues.
func ForeignLocked(page int) int {
	const sendQueue, otherQueue = 16 << 10, 4 << 10
	locked := 0
	for _, size := range [...]int{Foreign().MostBuffers * BufferSize, MaxMTU, sendQueue, otherQueue, otherQueue} {
		locked += (size + page - 1) / page * page
	}
	return locked
}

// A queue pair's fixed timers.
const (
	Retries    = 6  // soft-RoCE takes 7 for "for ever"
	RNRTimer   = 12 // 0.64 ms; the code 0 is 655 ms
	RNRRetries = 7  // for ever: a peer without buffers is slow or stopped, not dead
)

// AckTimeout returns the code of the longest wait for an acknowledgement with which all tries end within a quarter of timeout, and
// how long they take. The rest is for finding another path. One wait is 67 ms to 537 ms.
func AckTimeout(timeout time.Duration) (code int, total time.Duration) {
	const unit, least, most = (Retries + 1) * 4096 * time.Nanosecond, 14, 17
	code = min(max(bits.Len64(uint64(timeout/4/unit))-1, least), most)
	return code, unit << code
}
