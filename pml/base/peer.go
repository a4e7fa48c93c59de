package base

import (
	"errors"
	"slices"
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base/match"
)

// A PeerProtocol is a layer's part of a peer.
type PeerProtocol interface {
	// Reach starts to make contact, unless that is done, under way or hopeless. It never waits.
	Reach()
	// Tell sends or queues a control message about the send with the given id.
	Tell(control Control, send uint64)
	// ReturnCredit sends or queues credit for the peer.
	ReturnCredit(amount int)
	// SendQueued sends what is queued and has room. It is for callers outside a poll.
	SendQueued()
}

// A Control is what the two ends tell each other about a send that waits for its receive.
type Control uint8

// The controls. Withdraw is the sender's, and the others answer a send.
const (
	Finish    Control = iota // it has matched, or nobody will receive it
	Withdraw                 // drop it, if it has not matched
	Withdrawn                // it has been dropped for that
	Revoked                  // it has been dropped, because its communicator is revoked
)

// A Peer is the core of what a layer holds for one process, on every communicator.
type Peer struct {
	*bml.Peer
	Protocol PeerProtocol

	// Eager is the longest payload that goes in one frame, before its receiver asks for it. It is negative
	// while nothing can be sent.
	Eager int
	// Receivable lets a receive from the peer be posted with no further check, and with no call of CommProtocol.Post.
	Receivable bool
	// Unusable says why the layer's own transport does not serve the peer, whatever its links say.
	Unusable error
	Account

	// Backlog has the sends of which the peer knows nothing. Sends has those that it knows of by their id.
	Backlog match.List[*Send]
	Sends   core.Slots[*Send]
	// Unpaid has those of Sends that were announced only for want of credit, oldest first.
	Unpaid match.List[*Send]

	layer     *Layer
	unmatched map[uint64]*Message // by the id of its send: what the peer may withdraw
	warming   []*warmOp
	poller    poller
}

// AddPeer sets up p, for the session of a new peer of the BML's.
func (l *Layer) AddPeer(p *Peer, protocol PeerProtocol, raw *bml.Peer) {
	*p = Peer{Peer: raw, Protocol: protocol, Eager: -1, Account: Account{budget: l.Budget, untilRepay: l.Budget / 4}, layer: l}
	l.Peers[raw.Name] = p
}

// Forget implements bml.Session.
func (p *Peer) Forget() { delete(p.layer.Peers, p.Name) }

// Peer returns the peer with the given name, without connecting.
func (l *Layer) Peer(name core.Name) *Peer { return l.Peers[l.BML.Peer(name).Name] }

// SendErr says why nothing can be sent to p, or is nil.
func (p *Peer) SendErr() error { return core.FirstError(p.layer.Closed, p.Err(), p.Unusable) }

// FailQueued fails what waits for a connection or for room, with SendErr. TrySend has reported its copies as
// sent, so those stay for as long as the peer does.
func (p *Peer) FailQueued() {
	for op := range p.Backlog.All() {
		if op.Copy == nil || p.Err() != nil {
			op.Dequeue()
			op.End(p.SendErr())
		}
	}
	p.FinishWarming()
	if err := p.SendErr(); errors.Is(err, core.ErrUnreachable) && p.poller.waits {
		p.poller = poller{missed: err, at: time.Now()}
	}
}

// A poller is a caller of TrySend or Iprobe that waits for first contact. It has no operation that could fail, so its next call
// gets the error.
type poller struct {
	waits  bool
	missed error
	at     time.Time
}

// pollContact is for such a call. It returns the error of an earlier one's first contact, once and only while that is recent.
func (p *Peer) pollContact() error {
	if p.Eager >= 0 {
		return nil
	}
	old := p.poller
	p.poller = poller{waits: true}
	if old.missed != nil && p.layer.isRecent(old.at) {
		return old.missed
	}
	return nil
}

// isRecent reports whether what was learned of a peer's reach at some time is still worth telling.
func (l *Layer) isRecent(t time.Time) bool { return time.Since(t) < max(l.Timeout, time.Second) }

// FailAnnounced fails every send that the peer knows of, and drops its messages whose payload never came. No
// buffer may be lent to it any longer.
func (p *Peer) FailAnnounced() {
	for op := range p.Sends.All() {
		op.End(p.SendErr())
	}
	for _, m := range p.unmatched {
		if m.Payload == AtSender {
			m.Discard()
		}
	}
}

func (p *Peer) appendSends(ops []*Send) []*Send {
	return slices.AppendSeq(slices.AppendSeq(ops, p.Backlog.All()), p.Sends.All())
}
