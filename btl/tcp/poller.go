package tcp

import (
	"slices"

	"github.com/volley/volley/internal/sys/fdset"
)

const (
	// coolAfter is how many polls a link stays hot without moving data.
	coolAfter = 128
	// unlistAfter is the streak at which a hot link leaves the set. A socket in the set makes its
	// sender run the set's wake-up for each packet; leaving and returning costs two system calls.
	unlistAfter = 8
)

// A poller decides which sockets are worth a system call. The library's lock guards it.
//
// Asking the set and then reading takes two calls where a direct read takes one. So the links that
// moved data last are hot, and are read on every Poll. While more are active than can be hot, every
// Poll asks the set. Quiet links are left to sweeps.
type poller struct {
	set     *fdset.Set
	wake    func()
	links   map[int]*link // by descriptor
	buffers pool

	polls      uint64 // the clock
	hot        [2]*link
	sweepUntil uint64  // polls before this one all sweep
	chores     []*link // those that owe a call to a sink or a Completion
	draining   []*link // those that wait for the peer to take their last bytes
	armed      bool
}

func (p *poller) Descriptor() int { return p.set.Descriptor() }

func (p *poller) Poll(sweep bool) (work int) {
	p.armed = false
	crowded := p.polls < p.sweepUntil
	sweep = sweep || crowded
	p.polls++
	for i := range p.hot {
		l := p.hot[i]
		switch {
		case l == nil:
		case p.polls-l.activeAt > coolAfter:
			p.hot[i] = nil
			p.relist(l)
		case crowded:
			p.relist(l)
		case l.unlisted || !sweep:
			work += p.serve(l, true, true)
		}
	}
	if sweep {
		for _, event := range p.set.Ready() {
			if l := p.links[event.FD]; l != nil {
				work += p.serve(l, event.Readable, event.Writable)
			}
		}
		work += p.drained()
	}
	if len(p.chores) > 0 {
		work += p.doChores()
	}
	return work
}

func (p *poller) serve(l *link, read, write bool) (work int) {
	if write && l.blocked {
		work = l.flush()
	}
	if read && l.state < closed {
		work += l.receive()
	}
	if work > 0 && l.state < closed {
		p.touch(l)
		if l.streak++; l.streak >= unlistAfter && !l.unlisted && p.polls >= p.sweepUntil {
			l.unlisted = true
			p.set.Forget(l.fd)
		}
	}
	return work
}

// drained counts the kernel's progress with links that are shutting down, so that a slow network is
// not taken for a stuck one.
func (p *poller) drained() (work int) {
	p.draining = slices.DeleteFunc(p.draining, func(l *link) bool { return l.state != draining })
	for _, l := range p.draining {
		if left := unsent(l.fd); left < l.unsent {
			l.unsent = left
			work++
		}
	}
	return work
}

// doChores leaves those that it gives rise to for the next Poll.
func (p *poller) doChores() int {
	n := len(p.chores)
	for _, l := range p.chores[:n] {
		l.due = false
		l.settle()
	}
	p.chores = slices.Delete(p.chores, 0, n)
	return n
}

func (p *poller) Arm() bool {
	for _, l := range p.hot {
		if l != nil {
			p.relist(l)
		}
	}
	if len(p.set.Ready()) > 0 {
		p.sweepUntil = max(p.sweepUntil, p.polls+1)
		return false
	}
	p.armed = len(p.chores) == 0
	return p.armed
}

// touch makes a link hot, in place of the one that has been quiet for longer.
func (p *poller) touch(l *link) {
	l.activeAt = p.polls
	if p.hot[0] == l || p.hot[1] == l {
		return
	}
	slot := &p.hot[0]
	if *slot != nil && (p.hot[1] == nil || p.hot[1].activeAt < p.hot[0].activeAt) {
		slot = &p.hot[1]
	}
	displaced := *slot
	*slot = l
	if displaced != nil {
		p.sweepUntil = max(p.sweepUntil, displaced.activeAt+coolAfter)
		p.relist(displaced)
	}
}

// relist makes sure that a link is in the set.
func (p *poller) relist(l *link) {
	l.streak = 0
	if l.unlisted {
		l.watch()
	}
}

// schedule has the next Poll settle a link.
func (p *poller) schedule(l *link) {
	if !l.due {
		l.due = true
		p.chores = append(p.chores, l)
	}
	if p.armed {
		p.armed = false
		p.wake()
	}
}

func (p *poller) add(l *link) error {
	if err := prepare(l.fd); err != nil {
		return err
	}
	p.links[l.fd] = l
	return p.set.Watch(l.fd, fdset.Read)
}

func (p *poller) remove(l *link) {
	p.set.Forget(l.fd)
	delete(p.links, l.fd)
	if i := slices.Index(p.hot[:], l); i >= 0 {
		p.hot[i] = nil
	}
}
