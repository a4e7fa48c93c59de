package ft

import (
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
)

// A Muster is an agreement that its members wait to begin until one of them has a reason to. While none
// has, it sends nothing.
type Muster struct {
	comm *Comm
	*agreement
}

// Muster returns the next. The caller must Answer it.
func (c *Comm) Muster() (Muster, error) {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	a, err := c.next(musters)
	if err == nil {
		c.listen(a)
		c.review()
	}
	return Muster{c, a}, err
}

// listen has this member called if another has left, or its successor does.
func (c *Comm) listen(a *agreement) {
	c.eachGone(func(int, core.Fate) { a.call() })
	if next := (c.rank + 1) % c.line.Group.Size(); next != c.rank {
		c.line.Send(next, notice.Notice{Kind: listening, Number: a.number, WantsAnswer: true})
	}
}

// Called is closed once another member has answered, or has left.
func (m Muster) Called() <-chan struct{} { return m.called }

// Answer gives this member's flags.
func (m Muster) Answer(flags uint64) Pending {
	m.comm.service.mu.Lock()
	defer m.comm.service.mu.Unlock()
	return m.comm.begin(m.agreement, flags, nil)
}

func (a *agreement) call() {
	select {
	case <-a.called:
	default:
		close(a.called)
	}
}
