// Package lane lets the message layer reach the rings of a shared-memory link. Calls cost a short
// message more than its journey does, so the layer writes and reads those itself, and leaves all
// else to the link. Everything here needs the lock of package btl.
package lane

import (
	"sync/atomic"

	"github.com/volley/volley/btl/ring"
)

// Frame is the kind of record that holds a frame. The other kinds are the link's own.
const Frame ring.Kind = 1

// A Link is a btl.Link that has a Lane.
type Link interface {
	// Lane returns the same one for good.
	Lane() *Lane
	// RingBell tells a peer that is cold to look at the link.
	RingBell()
	// ReturnedRoom follows a Release of In that has returned space.
	ReturnedRoom()
	// Shares reports whether buf lies in memory that the peer can map.
	Shares(buf []byte) bool
}

// A Sink is a btl.Sink that can read a Lane itself.
type Sink interface {
	// DeliverRun takes up to limit frames from In, and stops at any that it would rather have delivered.
	DeliverRun(from *Lane, limit int) (count int)
}

// Signs are the words of a process that its peer reads for every frame. They seldom change.
type Signs struct {
	Stopped atomic.Uint32 // not 0 once it takes no more frames
	Cold    atomic.Uint32 // it does not poll the link; whoever clears this rings its bell
}

// A Lane is the part of a link that both it and the message layer use.
type Lane struct {
	In     ring.Reader
	Ending bool // the link refuses all work, and the rest may be unmapped
	Out    ring.Writer
	Peer   *Signs
	Link   Link
	Trays  Trays

	// Longest is the longest message that may be sent unasked, in several frames.
	Longest int
}

// Writable reports whether the link takes frames, room permitting.
func (l *Lane) Writable() bool { return !l.Ending && l.Peer.Stopped.Load() == 0 }

// Notify follows every change that the peer may be waiting for, and its fence. The peer sets Cold,
// fences and looks again, so one of the two sees what the other did.
func (l *Lane) Notify() {
	if l.Peer.Cold.Load() != 0 {
		l.Link.RingBell()
	}
}
