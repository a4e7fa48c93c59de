// Package rider lets a second protocol travel on a message layer's links. Everything here needs the
// engine's lock, unless it says otherwise.
package rider

import (
	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// Mark is the first byte of each of the rider's frames, and of the header of each of its streams.
const Mark = 0xfe

// A Rider is the protocol. Only in Advance may it use a link.
type Rider interface {
	// Sink returns where a link's marked frames go.
	Sink(*bml.Link) btl.Sink
	// Unlinked follows the end of every link.
	Unlinked(*bml.Link)
	// Changed is as in bml.Handler.
	Changed(*bml.Peer)
	// Advance sends what there is room for, and is called again while it has more. It must not
	// schedule another peer.
	Advance(*bml.Peer) (work int, more bool)
	// Stop says that every operation fails from now on, and that the links will end.
	Stop(err error)
}

// A Carrier is the message layer.
type Carrier interface {
	// Carry is called once, without the lock, before the job has formed.
	Carry(Rider)
	// Reach starts to find a route to a peer if there is none, or says why nothing can be sent to it.
	Reach(core.Name) (*bml.Peer, error)
	// Schedule sees that the next poll calls Advance. Flush calls it now, and is not for use in a poll.
	Schedule(*bml.Peer)
	Flush(*bml.Peer)
	// Report says that an operation is about to name a peer as failed.
	Report(core.Name)
	// Uses reports whether a send or a receive that has not completed has a buffer in memory.
	Uses(memory []byte) bool
}
