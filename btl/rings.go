package btl

import (
	"sync/atomic"

	"github.com/volley/volley/btl/ring"
)

// RingLink is implemented by a Link that is a pair of rings in memory which both ends map. The library
// then writes and reads short frames in the rings itself, which saves about a quarter of their latency.
// It still uses the Link for everything else, so Send must write each frame to Out as one record of kind
// [ring.Frame], and Poll must deliver such records from In. Both ends implement it, or neither.
type RingLink interface {
	// Rings returns the same value for the life of the link.
	Rings() *Rings
	// RingDoorbell makes a peer whose Idle flag is set poll the link again.
	RingDoorbell()
	// ReturnedRoom follows each Release of In that reported true, so that the link can wake a peer that
	// waits for room.
	ReturnedRoom()
	// Shares reports whether buf lies in memory that the peer can map, which makes [Getter] the quicker
	// way to send it.
	Shares(buf []byte) bool
}

// RingSink is implemented by the Sink of a RingLink. Poll may call it before it reads In itself, and
// saves a call of Deliver for each frame by that.
type RingSink interface {
	// DeliverBatch consumes up to limit frames from In. It stops at the first that needs Deliver.
	DeliverBatch(from *Rings, limit int) (count int)
}

// RingFlags are the words in shared memory that a process's peer reads for every frame. Set them with
// Swap, for the reason that package [ring] gives.
type RingFlags struct {
	Stopped atomic.Uint32 // not 0 once the process takes no more frames
	Idle    atomic.Uint32 // not 0 while the process does not poll the link
}

// Rings is the part of a RingLink that the library uses too, with the lock held.
type Rings struct {
	In     ring.Reader
	Ending bool // the link refuses all work, and its memory may be unmapped
	Out    ring.Writer
	Peer   *RingFlags
	Link   RingLink
	Bounce ring.BounceBuffers // optional

	// Longest is the longest message that may be sent before its receiver asks for it, in several frames.
	Longest int
}

// Writable reports whether the link takes frames, room permitting.
func (r *Rings) Writable() bool { return !r.Ending && r.Peer.Stopped.Load() == 0 }

// Notify follows every write that the peer may be waiting for. No wake-up is lost if the peer sets Idle
// and then looks at its ring once more, since a write ends with a fence.
func (r *Rings) Notify() {
	if r.Peer.Idle.Load() != 0 {
		r.Link.RingDoorbell()
	}
}
