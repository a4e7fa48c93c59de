//go:build verbs && linux && cgo

package verbs

import (
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys/fdset"
)

// A poller drives the devices and links. The library's lock guards it.
//
// Every Poll makes one cgo call for each device that has a link. Descriptors are left to sweeps:
// completion channels, asynchronous events and side channels.
type poller struct {
	devices []*device
	set     *fdset.Set
	watched map[int]func() // what to do when a descriptor is readable
	wake    func()
	offload func(btl.Job)
	pending []*link // those that the next Poll advances
	stalled []*link // those that have work, and wait for room or for their peer
	armed   bool
}

func (p *poller) Descriptor() int { return p.set.Descriptor() }

func (p *poller) Poll(sweep bool) (work int) {
	p.armed = false
	if sweep {
		for _, event := range p.set.Ready() {
			if serve := p.watched[event.FD]; serve != nil {
				serve()
			}
		}
	}
	for _, d := range p.devices {
		if d.live > 0 {
			work += d.poll()
		}
	}
	if work > 0 {
		p.retryStalled()
	}
	if len(p.pending) > 0 {
		work += p.runPending()
	}
	return work
}

// runPending advances the pending links. Links that become pending meanwhile wait for the next Poll.
func (p *poller) runPending() int {
	n := len(p.pending)
	for _, l := range p.pending[:n] {
		l.isPending = false
		if !l.advance() && !l.stalled {
			l.stalled, p.stalled = true, append(p.stalled, l)
		}
	}
	p.pending = slices.Delete(p.pending, 0, n)
	return n
}

// retryStalled is called after anything that may have made room. Links share the room, so it schedules all that wait.
func (p *poller) retryStalled() {
	for i, l := range p.stalled {
		l.stalled, p.stalled[i] = false, nil
		p.schedule(l)
	}
	p.stalled = p.stalled[:0]
}

func (p *poller) Arm() bool {
	for _, d := range p.devices {
		if d.live > 0 && !d.arm() {
			return false
		}
	}
	p.armed = len(p.pending) == 0
	return p.armed
}

// schedule has a link advanced by this Poll or the next.
func (p *poller) schedule(l *link) {
	if !l.isPending {
		l.isPending, p.pending = true, append(p.pending, l)
	}
	if p.armed {
		p.armed = false
		p.wake()
	}
}

func (p *poller) watch(fd int, serve func()) error {
	p.watched[fd] = serve
	return p.set.Watch(fd, fdset.Read)
}

func (p *poller) forget(fd int) {
	p.set.Forget(fd)
	delete(p.watched, fd)
}
