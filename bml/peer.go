package bml

import (
	"cmp"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
)

// A Peer is another process, or this one. Only the BML writes its fields.
type Peer struct {
	Name core.Name

	// Links are those that have not ended, whichever side made them.
	Links []*Link

	// Route is the endpoint: the links on which to send, once Connect has chosen them. The first
	// carries whatever has to stay in order. Greeting is what the peer's message layer published.
	Route    []*Link
	Greeting []byte

	// Unroutable says why Connect has found no route, while the sessions hear of that. The next Connect tries afresh.
	Unroutable error
	// Vanished is set with Unroutable if nothing listens where the peer did, and nobody can say why.
	Vanished bool
	// Failure is that of the first link that broke, or the cause given to Break.
	Failure error
	// Ended says why nothing more will come from the peer. It is set once, after its last frame.
	Ended error

	bml       *BML
	sessions  [marks]Session
	scheduled uint8       // a bit for each session that has frames to send
	listed    bool        // it is in bml.busy
	batcher   btl.Batcher // the link that SendControl uses, if it batches

	dial       *dial // nil unless Connect is at work
	missed     bool  // first contact has failed at some time
	met        bool  // it has had a link
	transports []string
	encrypted  bool             // every link that it has had was
	fallback   string           // why the route is not on a better transport
	menders    map[rail]*mender // kept after their links have ended, to refuse successors

	parting    bool // one of the two processes has asked to end the links
	dropped    bool // this one has, so the peer is forgotten when they have ended
	leaveDue   bool // and it is yet to tell the peer
	askedToEnd bool // the peer has
	shut       bool // its links have been told to shut down
	abandoned  bool // Close has given up on it

	fate     core.Fate // never one that is OutOfReach
	declared bool      // by [BML.Fail]
	blamed   bool
	left     core.Fate // Closed or Failed, once the launcher has said so of a peer with a link
}

// Peer returns the peer with the given name, without reading its record or connecting.
func (b *BML) Peer(name core.Name) *Peer {
	p := b.peers[name]
	if p != nil {
		return p
	}
	p = &Peer{Name: name, bml: b}
	b.peers[name] = p
	for i, client := range b.clients {
		if client != nil {
			p.sessions[i] = client.NewSession(p)
		}
	}
	return p
}

// Err says why nothing can be sent to the peer, or is nil.
func (p *Peer) Err() error { return core.FirstError(p.Ended, p.Failure, p.Unroutable) }

// Connecting reports whether Connect is at work, and so may yet attach a link that holds messages.
func (p *Peer) Connecting() bool { return p.dial != nil }

// Writable reports whether the peer has a link that has not been told to end.
func (p *Peer) Writable() bool { return len(p.Links) > 0 && !p.shut }

// SendControl sends a frame on the route's first link or, while there is no route, on any link. So answering a
// peer never makes an endpoint. It returns the link, or nil if there is none or that has no room.
func (p *Peer) SendControl(header, payload []byte) *Link {
	links := p.Route
	if len(links) == 0 {
		links = p.Links
	}
	race.Send(p.Name)
	if len(links) == 0 || !links[0].Send(header, payload) {
		return nil
	}
	return links[0]
}

// NextStripe returns the link whose turn it is to carry bulk data. With Charge, it gives each link
// of the route a share in proportion to its bandwidth.
func (p *Peer) NextStripe() *Link {
	return slices.MinFunc(p.Route, func(x, y *Link) int { return cmp.Compare(x.busyFor, y.busyFor) })
}

func (p *Peer) abort() {
	for _, l := range p.Links {
		l.Abort()
	}
}

func (p *Peer) endIfUnlinked() {
	if len(p.Links) == 0 && !p.Connecting() && p.Ended == nil {
		p.Route, p.Ended = nil, cmp.Or(p.Failure, core.ErrPeerClosed)
		if p.bml.stopped == nil { // else it is this process that has left
			p.bml.Directory.NoteGone(p.Name)
		}
	}
	p.changed()
}

// changed tells the clients. The fate comes first, because an operation that fails may report it.
func (p *Peer) changed() {
	p.leaveDue = p.leaveDue && len(p.Links) > 0
	failed := p.updateFate()
	for _, session := range p.sessions {
		if session != nil {
			session.Changed()
		}
	}
	if failed {
		p.bml.onFailure(p)
	}
	p.forgetIfDropped()
}
