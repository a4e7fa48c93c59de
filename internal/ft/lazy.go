package ft

import (
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
)

// A LazyAgreement is one whose members wait, without any traffic, until one of them has a reason to vote.
type LazyAgreement struct {
	comm *Comm
	*agreement
}

// LazyAgree returns the next lazy agreement. The caller must Vote in it.
func (c *Comm) LazyAgree() (LazyAgreement, error) {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	a, err := c.next(lazySequence)
	if err != nil {
		return LazyAgreement{}, err
	}
	// A member that has already left triggers it, and the next rank is asked to say if it leaves.
	c.eachGone(func(int, core.Fate) { a.trigger() })
	if next := (c.rank + 1) % c.channel.Group.Size(); next != c.rank {
		c.channel.Send(next, notice.Notice{Kind: subscribeNotice, Number: a.number, WantsAnswer: true})
	}
	c.updateActive()
	return LazyAgreement{c, a}, nil
}

// Triggered is closed once another member has voted or left.
func (m LazyAgreement) Triggered() <-chan struct{} { return m.triggered }

// Vote begins the agreement with this member's flags.
func (m LazyAgreement) Vote(flags uint64) Pending {
	m.comm.service.mu.Lock()
	defer m.comm.service.mu.Unlock()
	return m.comm.begin(m.agreement, flags, nil)
}
