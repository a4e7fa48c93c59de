//go:build verbs && linux && cgo

package verbs

import (
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys/fdset"
)

const (
	// coolAfter is how many polls a device stays busy without a completion or a request.
	coolAfter = 1 << 10
	// idleTurn is how many polls pass between two looks at a device that is not.
	idleTurn = 16
	// eagerTries is how often one Poll looks where a message is likeliest. A look takes a third as long as the way to the next Poll.
	eagerTries = 6
)

// A poller drives the devices and links. The library's lock guards it.
//
// Every Poll looks at the devices that are busy, and at the one that was busy last. Others with links take turns. Descriptors are
// left to sweeps: completion channels, asynchronous events and side channels.
//
// There may be thousands of children, so only those that are awake are polled or armed. One falls asleep, armed, when it is no longer
// busy or the poller is armed. A request or a notification wakes it.
type poller struct {
	devices []*device
	awake   []*device // children
	latest  *device   // of devices, to have had a completion
	polls   uint64
	set     *fdset.Set
	watched map[int]func() // what to do when a descriptor is readable
	wake    func()
	offload func(btl.Job)
	pending []*link   // those that the next Poll advances
	jobs    []btl.Job // that it hands over
	armed   bool
}

func (p *poller) Descriptor() int { return p.set.Descriptor() }

func (p *poller) Poll(sweep bool) (work int) {
	p.armed = false
	p.polls++
	if sweep {
		p.sweep()
	}
	all := sweep || p.polls%idleTurn == 0
	for _, d := range p.devices {
		switch busy := p.polls < d.busyUntil; {
		case d.live == 0:
		case busy && d == p.latest && len(p.pending) == 0:
			work += d.poll(eagerTries)
		case busy || d == p.latest || all:
			work += d.poll(1)
		}
	}
	if len(p.awake) > 0 {
		work += p.pollChildren()
	}
	if len(p.pending) > 0 {
		work += p.runPending()
	}
	if len(p.jobs) > 0 {
		work += p.handOverJobs()
	}
	return work
}

func (p *poller) pollChildren() (work int) {
	p.awake = slices.DeleteFunc(p.awake, func(d *device) bool {
		if d.stopped {
			return true
		}
		work += d.poll(1)
		return p.polls >= d.busyUntil && d.fallAsleep()
	})
	return work
}

// fallAsleep arms a child, and reports whether it may leave the poller's list.
func (d *device) fallAsleep() bool {
	d.asleep = d.stopped || d.arm()
	return d.asleep
}

func (p *poller) sweep() {
	for _, event := range p.set.Ready() {
		if serve := p.watched[event.FD]; serve != nil {
			serve()
		}
	}
	for _, d := range p.devices {
		if d.cache != nil {
			d.cache.Prune()
		}
	}
}

// noteBusy has the next polls look at d.
func (p *poller) noteBusy(d *device) {
	d.busyUntil = p.polls + coolAfter
	if d.asleep {
		d.asleep, p.awake = false, append(p.awake, d)
	}
}

// runPending advances the pending links. Links that become pending meanwhile wait for the next Poll.
func (p *poller) runPending() int {
	n := len(p.pending)
	for _, l := range p.pending[:n] {
		l.isPending = false
		l.waiting = !l.advance()
	}
	p.pending = slices.Delete(p.pending, 0, n)
	return n
}

func (p *poller) Arm() bool {
	for _, d := range p.devices {
		if d.live > 0 && !d.arm() {
			p.noteBusy(d)
			return false
		}
	}
	p.awake = slices.DeleteFunc(p.awake, (*device).fallAsleep)
	p.armed = len(p.awake)+len(p.pending)+len(p.jobs) == 0
	return p.armed
}

// schedule has a link advanced by this Poll or the next.
func (p *poller) schedule(l *link) {
	if !l.isPending {
		l.isPending, p.pending = true, append(p.pending, l)
	}
	p.disarm()
}

func (p *poller) disarm() {
	if p.armed {
		p.armed = false
		p.wake()
	}
}

// startJob has a job done after this Poll or the next.
func (p *poller) startJob(job btl.Job) {
	p.jobs = append(p.jobs, job)
	p.disarm()
}

func (p *poller) handOverJobs() int {
	n := len(p.jobs)
	for _, job := range p.jobs {
		p.offload(job)
	}
	p.jobs = slices.Delete(p.jobs, 0, n)
	return n
}

func (p *poller) watch(fd int, serve func()) error {
	p.watched[fd] = serve
	return p.set.Watch(fd, fdset.Read)
}

func (p *poller) forget(fd int) {
	p.set.Forget(fd)
	delete(p.watched, fd)
}
