//go:build verbs && linux && cgo

package verbs

import (
	"time"

	"github.com/volley/volley/btl/verbs/internal/regcache"
	"github.com/volley/volley/internal/sys"
)

// A registration is the job that registers a caller's buffer for a link. link is nil while there is none.
type registration struct {
	link   *link
	buffer []byte                   // which keeps the object alive
	entry  *regcache.Entry[*region] // that gets the region too, or nil
	region *region                  // nil once it has failed
	took   time.Duration
	err    error

	finished bool
}

// acquire decides how b travels. It returns a hold on a region that has all of b, or nil if b is to be copied. Until it is ready,
// the caller asks again with the same b whenever the link advances.
func (l *link) acquire(job *registration, b []byte, offered bool) (r *region, ready bool) {
	if job.link == nil {
		d := l.device
		r, e := d.find(b, offered)
		if r != nil {
			return r.hold(), true
		}
		span, chosen := d.choose(b, e)
		if !chosen {
			return nil, true
		}
		*job = registration{link: l, buffer: b, entry: e, region: &region{device: d, span: span, holders: 1}}
		d.locked += lockedSize(span)
		l.jobs++
		l.poller.startJob(job)
	}
	if !job.finished {
		return nil, false
	}
	r, *job = job.region, registration{}
	return r, true
}

// choose returns what to register for b's sake, if that is worth it and allowed. e may be nil.
func (d *device) choose(b []byte, e *regcache.Entry[*region]) (span sys.Span, chosen bool) {
	span = sys.SpanOf(b)
	fits := func() bool {
		return d.locked+lockedSize(span) <= d.sizes.Callers && uint64(span.Len()) <= d.attr.MaxMRSize
	}
	switch {
	case len(b) < d.transport.config.zeroCopyFrom || e != nil && e.Registering:
		return span, false
	case e == nil:
		return span, d.costs.PaysAtOnce(len(b)) && fits()
	case !d.costs.PaysAtOnce(e.Span.Len()) && !d.costs.HasPaid(e.Span.Len(), e.Copied):
		e.Copied += len(b)
		return span, false
	}
	span = e.Span
	chosen = d.cache.MakeRoom(e, fits)
	d.cache.Restart(e)
	e.Registering = chosen
	return span, chosen
}

func (job *registration) Run() {
	r, start := job.region, time.Now()
	r.Region, job.err = r.device.context.Register(r.span.Start, r.span.Len(), messageAccess)
	job.took = time.Since(start)
}

func (job *registration) Finish() {
	l, r, e := job.link, job.region, job.entry
	d := l.device
	if e != nil {
		d.cache.Restart(e)
	}
	if job.err != nil {
		d.locked -= lockedSize(r.span)
		job.region = nil
	} else {
		d.registered += r.span.Len()
		d.costs.NoteRegistration(r.span.Len(), job.took)
	}
	if job.err == nil && e != nil {
		d.cache.Keep(e, r.hold(), job.buffer)
	}
	job.finished = true
	l.jobs--
	l.poller.schedule(l)
}

// discard releases what a finished job has registered, if nobody has taken it.
func (job *registration) discard() {
	if job.region != nil {
		job.region.Release()
	}
	*job = registration{}
}
