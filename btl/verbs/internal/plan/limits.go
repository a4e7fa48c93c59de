package plan

import (
	"math/bits"
	"time"

	"github.com/volley/volley/btl"
)

const (
	// Eager is the longest payload that one buffer holds with any header.
	Eager = 8 << 10
	// BufferSize is that of every registered buffer, and so of the longest frame.
	BufferSize = Eager + btl.MaxHeader
	// LeastReceives is the fewest receive buffers that a device works with.
	LeastReceives = 8
	// MaxWindow is the most messages that a peer may have on their way.
	MaxWindow = 128

	leastPiece     = 16 << 10
	completionSize = 64 // on most adapters
)

// Device holds an adapter's own limits.
type Device struct{ MaxSends, MaxReceives, MaxCompletions int }

// Sizes are those of one device's queues and pools. None but Window depends on the job.
type Sizes struct {
	Receives, Sends int // buffers
	Completions     int // entries
	Depth           int // of each send queue
	Outstanding     int // requests in all send queues together, each of which may need a completion
	Window          int // messages that each peer may send before it hears that they were taken
	Piece           int // the most bytes of a caller's memory in one registration
	MaxExposed      int // bytes that are registered for peers to read, past which each link has one piece
}

// Locked returns about how much memory the device locks, before any link.
func (s Sizes) Locked() int { return (s.Receives+s.Sends)*BufferSize + s.Completions*completionSize }

// Fit sizes a device that may lock so many bytes. Its pools get half of that, or the least that
// works. The rest is for queue pairs, and for the pieces of long messages in both directions.
func Fit(d Device, lockable, receives, processes int) Sizes {
	s := Sizes{Receives: min(receives, d.MaxReceives, d.MaxCompletions/4), Depth: min(MaxWindow, d.MaxSends)}
	for {
		s.Sends = max(s.Receives/4, 4)
		s.Completions = min(max(8*s.Receives, 512)-1, d.MaxCompletions) // adapters add one, and round up to a power of two
		if s.Locked() <= lockable/2 || s.Receives <= LeastReceives {
			break
		}
		s.Receives = max(s.Receives/2, LeastReceives)
	}
	// The remainder is for the completions that a broken link flushes after it has been released.
	s.Outstanding = (s.Completions - s.Receives) * 3 / 4

	// Two buffers are for updates of credit. In a large job the windows add up to more than there
	// is, and should all peers send at once, their adapters retry.
	spare := s.Receives - 2
	s.Window = min(max(spare/max(processes-1, 1), 32), spare, MaxWindow)

	rest := max(lockable-s.Locked(), 0)
	s.Piece = min(1<<(bits.Len(uint(max(rest/4, leastPiece)))-1), btl.MaxStream)
	s.MaxExposed = rest / 3
	return s
}

// A queue pair's fixed timers.
const (
	Retries    = 6  // soft-RoCE takes 7 for "for ever"
	RNRTimer   = 12 // 0.64 ms; the code 0 is 655 ms
	RNRRetries = 7  // for ever: a peer without buffers is slow or stopped, not dead
)

// AckTimeout returns the code of the longest wait for an acknowledgement with which all tries end
// within patience, and how long they take. One wait is 67 ms to 4.3 s.
func AckTimeout(limit time.Duration) (code int, total time.Duration) {
	const unit, least, most = (Retries + 1) * 4096 * time.Nanosecond, 14, 20
	code = min(max(bits.Len64(uint64(limit/unit))-1, least), most)
	return code, unit << code
}
