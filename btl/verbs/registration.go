//go:build verbs && linux && cgo

package verbs

import (
	"math"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/cgo/ibverbs"
)

// A registration is the job that registers a piece of a caller's buffer. link is nil while there is none.
type registration struct {
	link     *link
	piece    []byte
	access   ibverbs.Access
	region   *region // nil once it has failed
	err      error
	finished bool
}

// registerPiece registers as much of the start of b as one request should move. Until that is ready, the caller asks
// again with the same b whenever the link advances. If the memory cannot be locked the region is nil, and that much has to
// be copied.
func (l *link) registerPiece(job *registration, b []byte, access ibverbs.Access) (r *region, size int, ready bool) {
	d := l.device
	if job.link == nil {
		if r := d.persistentRegion(b, access); r != nil {
			return r, min(len(b), l.port.maxMessage, btl.MaxStream), true
		}
		size := min(len(b), d.sizes.Piece, l.port.maxMessage, int(min(d.attr.MaxMRSize, math.MaxInt)))
		*job = registration{link: l, piece: b[:size], access: access, region: d.newRegion()}
		l.registering++
		l.poller.offload(job)
	}
	if !job.finished {
		return nil, 0, false
	}
	r, size = job.region, len(job.piece)
	*job = registration{}
	return r, size, true
}

func (job *registration) Run() {
	job.err = job.region.lock(job.link.device.context, job.piece, job.access)
}

func (job *registration) Finish() {
	l := job.link
	if job.err == nil {
		l.device.registered += len(job.piece)
	} else {
		l.device.recycle(job.region)
		job.region = nil
	}
	job.finished = true
	l.registering--
	l.poller.schedule(l)
}

// discard releases what a finished job has registered, if nobody has taken it.
func (job *registration) discard() {
	if job.region != nil {
		job.link.device.release(job.region)
	}
	*job = registration{}
}
