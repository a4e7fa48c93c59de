package tcp

import (
	"slices"

	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys/fdset"
)

const (
	// coolAfter is how many polls a link stays hot without moving data.
	coolAfter = 128
	// unwatchAfter is the streak at which a hot link leaves the epoll set. While a socket is in the set, its sender
	// runs the set's wake-up for each packet. Leaving and returning costs two system calls.
	unwatchAfter = 8
)

// A poller decides which sockets are worth a system call. The library's lock guards it.
//
// Asking the set and then reading takes two calls, and a direct read takes one. So the two links that moved data last,
// called hot, are read directly on every Poll. While more than two are active, every Poll asks the set. Quiet links are
// checked only when Poll is told to sweep.
type poller struct {
	set      *fdset.Set
	wake     func()
	links    map[int]*link // by descriptor
	buffers  pool
	goodbyes *oob.Checker // calls checkGoodbyes

	polls      uint64 // calls of Poll so far
	hot        [2]*link
	sweepUntil uint64  // polls before this one all sweep
	pending    []*link // those that owe a call to a sink or a Completion
	bursting   []*link // those that have turned Nagle's algorithm on since the last Poll
	armed      bool
}

func (p *poller) Descriptor() int { return p.set.Descriptor() }

func (p *poller) Poll(sweep bool) (work int) {
	p.armed = false
	crowded := p.polls < p.sweepUntil
	sweep = sweep || crowded
	p.polls++
	if len(p.bursting) > 0 {
		p.endBursts()
	}
	for i := range p.hot {
		l := p.hot[i]
		switch {
		case l == nil:
		case p.polls-l.activeAt > coolAfter:
			p.hot[i] = nil
			p.rewatch(l)
		case crowded:
			p.rewatch(l)
		case l.unwatched || !sweep:
			work += p.serve(l, true, true)
		}
	}
	if sweep {
		for _, event := range p.set.Ready() {
			if l := p.links[event.FD]; l != nil {
				work += p.serve(l, event.Readable, event.Writable)
			}
		}
	}
	if len(p.pending) > 0 {
		work += p.runPending()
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
		l.streak++
		if l.streak >= unwatchAfter && !l.unwatched && p.polls >= p.sweepUntil {
			l.unwatched = true
			p.set.Forget(l.fd)
		}
	}
	return work
}

// runPending runs the callbacks of the pending links. Links that become pending meanwhile wait for the next Poll.
func (p *poller) runPending() int {
	n := len(p.pending)
	for _, l := range p.pending[:n] {
		l.isPending = false
		l.runCallbacks()
	}
	p.pending = slices.Delete(p.pending, 0, n)
	return n
}

func (p *poller) Arm() bool {
	for _, l := range p.hot {
		if l != nil {
			p.rewatch(l)
		}
	}
	if len(p.set.Ready()) > 0 {
		p.sweepUntil = max(p.sweepUntil, p.polls+1)
		return false
	}
	p.armed = len(p.pending) == 0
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
		p.rewatch(displaced)
	}
}

// rewatch makes sure that a link is in the set.
func (p *poller) rewatch(l *link) {
	l.streak = 0
	if l.unwatched {
		l.watch()
	}
}

// schedule has the next Poll run a link's callbacks.
func (p *poller) schedule(l *link) {
	if !l.isPending {
		l.isPending = true
		p.pending = append(p.pending, l)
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
