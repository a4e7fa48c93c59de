package bml

import (
	"errors"
	"math/bits"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// A Mark names a client. It is the top three bits of the first byte of each of the client's frames, and of the
// header of each of its streams. The other five bits are the client's own.
type Mark byte

// The marks. When several clients have frames for a peer, they get its links in this order.
const (
	linkControl Mark = iota << markShift // the BML's own
	Notices                              // failure detection, revocation, agreement and the registry
	Hellos                               // the addresses of cm's transports
	CM                                   // cm's wake-ups
	OB1                                  // ob1's messages
	Windows                              // one-sided access
	calls                                // the BML's own: requests to dial back, on their way between jobs
)

const (
	markShift = 5
	marks     = 1 << (8 - markShift)
)

func (m Mark) index() uint8 { return uint8(m) >> markShift }

// A Client is a protocol that travels on the links.
type Client interface {
	// NewSession returns the client's state for a peer that the BML has not dealt with before.
	NewSession(*Peer) Session
	// Stop says that every operation fails with err from now on, and that the links will end.
	Stop(err error)
}

// A Session is what one client holds for one peer. Of these methods only Advance may use a link, because
// the others, and those of the sinks, may be called from inside a transport.
type Session interface {
	// Linked returns the sink for the client's frames on a new link. The sink's Ended follows Changed, and
	// gets the error for the operations that were using the link.
	Linked(*Link) btl.Sink
	// Changed says that the peer's Route, Unroutable, Failure or Ended has been set, or that a link has ended.
	// Unroutable is set only for the length of this call, so all that waits for a link must fail in it.
	Changed()
	// Advance follows [Peer.Schedule]. It sends what there is room for, and is called again while it has more.
	Advance() (work int, more bool)
	// Owes reports whether frames are queued that must leave before the links are shut down.
	Owes() bool
	// Forget is the last call. The next peer of the same name gets a new session.
	Forget()
}

// Register adds a client. It is called before Open, and needs no lock.
func (b *BML) Register(mark Mark, client Client) { b.clients[mark.index()] = client }

// FramesOnly completes the [btl.Sink] of a client that sends no streams.
type FramesOnly struct{}

// Place implements btl.Sink.
func (FramesOnly) Place([]byte, int) ([]byte, error) {
	return nil, errors.New("a stream for a protocol that has none")
}

// Placed implements btl.Sink.
func (FramesOnly) Placed() {}

// Ended implements btl.Sink.
func (FramesOnly) Ended(error) {}

// Schedule sees that the next poll calls Advance of a client's session.
func (p *Peer) Schedule(mark Mark) {
	p.scheduled |= 1 << mark.index()
	p.list()
}

// Scheduled reports whether a client has more to send to the peer.
func (p *Peer) Scheduled(mark Mark) bool { return p.scheduled&(1<<mark.index()) != 0 }

func (p *Peer) list() {
	if !p.listed {
		p.listed, p.bml.busy = true, append(p.bml.busy, p)
	}
}

// Flush advances the scheduled sessions now. It is for callers outside a poll.
func (p *Peer) Flush() {
	if p.scheduled != 0 {
		p.advance()
	}
}

// Busy reports whether any session may be scheduled.
func (b *BML) Busy() bool { return len(b.busy) > 0 }

// AdvanceAll is Flush for every peer.
func (b *BML) AdvanceAll() (work int) {
	core.WorkThrough(&b.busy, func(p *Peer) bool {
		work += p.advance()
		p.listed = p.scheduled != 0 || p.leaveDue
		return p.listed
	})
	return work
}

func (p *Peer) advance() (work int) {
	batcher := p.batcher
	if batcher != nil {
		batcher.Hold()
	}
	for todo := p.scheduled; todo != 0; todo &= todo - 1 {
		i := bits.TrailingZeros8(todo)
		p.scheduled &^= 1 << i
		done, more := p.sessions[i].Advance()
		work += done
		if more {
			p.scheduled |= 1 << i
		}
	}
	if batcher != nil {
		batcher.Flush()
	}
	if p.parting || p.bml.stopped != nil {
		work += p.endLinksIfFlushed()
	}
	return work
}
