package ob1

import (
	"github.com/volley/volley/bml"
	"github.com/volley/volley/pml/ob1/wire"
)

// A short message that finds no credit is announced, so that its receive can still find it. Were that all, a receiver that had
// once fallen behind would pay a round trip for each message, and so fall further behind. So credit that comes back goes to the
// oldest announced messages, whose payloads follow unasked.

const (
	// longestSupplied bounds what is wasted when a payload crosses the receiver's request for it. A longer one costs more than
	// the round trip that it could save.
	longestSupplied = 8 << 10
	sendsPerPoll    = 256
)

// A shortage is a run of sends that find no credit.
type shortage struct {
	poll  uint64 // BML.Polls after the last that brought too little
	sends int    // since then
}

// lookForCredit is for a send that finds none: a rank that only sends has not yet seen what came back. After a poll in vain it
// seldom polls, since on a network each poll costs a system call and ends a burst.
func (p *peer) lookForCredit(length int) {
	l, s := p.layer, &p.layer.shortage
	s.sends++
	if s.poll == l.Polls && s.sends < sendsPerPoll {
		return
	}
	l.Engine.Poll()
	if !p.Affords(length) {
		*s = shortage{poll: l.Polls}
	}
}

// frameLength is how much payload a send's first frame has, if the message is short enough to be eager.
func (p *peer) frameLength(length int) int {
	if length <= p.Eager && !p.Affords(length) {
		return 0
	}
	return length
}

// deposit acts on a Credit frame.
func (p *peer) deposit(amount int) error {
	p.reclaim()
	if !p.Unpaid.Empty() {
		p.Schedule(bml.OB1)
	}
	return p.Deposit(amount)
}

// supply sends the payloads of unpaid sends, while there is credit and room.
func (p *peer) supply() (work int) {
	if p.Unpaid.Empty() {
		return 0
	}
	p.reclaim()
	for ; !p.Unpaid.Empty() && p.AffordsEager(len(p.Unpaid.First().Buf)); work++ {
		op := p.Unpaid.First()
		h := wire.Header{Kind: wire.Supply, Send: op.ID}
		if !p.send(p.primary, h.Append(p.layer.header[:0]), op.Buf) {
			p.Schedule(bml.OB1)
			break
		}
		p.Spend(len(op.Buf))
		op.LeaveUnpaid()
	}
	return work
}
