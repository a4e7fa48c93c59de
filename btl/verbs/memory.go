//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/regcache"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

// messageAccess never lets a peer write, since a cached key stays good after its transfer. The device may write even to a buffer that
// is only sent, or else a page that has never been written would be replaced on its first write.
const messageAccess = ibverbs.LocalWrite | ibverbs.RemoteRead | ibverbs.RelaxedOrdering

// longestRegion bounds how long registering a caller's buffer keeps a poller from all other peers. A longer one goes in parts.
const longestRegion = 8 << 20

// memory is what a device has registered besides its own buffers.
type memory struct {
	persistent [2]sys.Index[*region] // by btl.Use
	cache      *regcache.Cache[*region]
	locked     int // bytes of callers' buffers, in the cache or for one transfer
	costs      plan.Costs

	registered, copied int // bytes of callers' buffers so far
}

// A region is memory that is locked for the device. Go's heap does not move, and each transfer keeps its own buffer alive.
type region struct {
	ibverbs.Region
	device  *device
	span    sys.Span
	holders int   // transfers, and the cache or the block that it is for
	err     error // of deregistering it
}

func (r *region) hold() *region {
	r.holders++
	return r
}

// InUse implements regcache.Region.
func (r *region) InUse() bool { return r.holders > 1 }

// Release gives up a hold. After the last, the region is deregistered as a job, and before any that is registered later.
func (r *region) Release() {
	r.holders--
	if d := r.device; r.holders == 0 && !d.stopped {
		d.locked -= lockedSize(r.span)
		d.transport.startJob(r)
	}
}

func (r *region) Run() { r.err = r.device.context.Deregister(r.Region) }

func (r *region) Finish() {
	if r.err != nil {
		r.device.fail(r.err)
	}
}

// lockedSize is the most that the kernel counts for a span, which may begin and end in the middle of pages.
func lockedSize(s sys.Span) int { return s.Len() + 2*os.Getpagesize() }

// find returns a region that holds all of b already, if there is one that suits. Otherwise it returns b's entry in the cache, if b
// can have one. A window's region is never offered to the receiver of a message, since its key could write.
func (d *device) find(b []byte, offered bool) (*region, *regcache.Entry[*region]) {
	r, _, found := d.persistent[btl.ForMessages].Find(b)
	if !found && !offered {
		r, _, found = d.persistent[btl.ForWindow].Find(b)
	}
	if found || len(b) < d.transport.config.zeroCopyFrom {
		return r, nil
	}
	e := d.cache.Use(b)
	if e != nil && e.Region != nil && e.Region.span.Holds(sys.SpanOf(b)) {
		return e.Region, nil
	}
	return nil, e
}

// isLockLimit reports whether the kernel may have refused to lock more memory.
func isLockLimit(err error) bool {
	return sys.LockLimit() != math.MaxInt && (errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EPERM))
}

// withLockableMemory calls lock, and again with empty caches if those may be in its way. It is called without the library's lock.
func (t *transport) withLockableMemory(lock func() error) error {
	if err := lock(); !isLockLimit(err) {
		return err
	}
	t.evicting.Lock()
	defer t.evicting.Unlock()
	var jobs []btl.Job
	t.host.Do(func() {
		t.clearCaches()
		jobs, t.jobs = t.jobs, nil
	})
	for _, job := range jobs {
		job.Run()
		t.host.Do(job.Finish)
	}
	return lock()
}

func (t *transport) clearCaches() {
	for _, d := range t.devices {
		if d.cache != nil {
			d.cache.Clear()
		}
	}
}

// explainLockLimit explains the errors with which the kernel refuses to lock memory.
func (d *device) explainLockLimit(err error) error {
	if !isLockLimit(err) {
		return err
	}
	return fmt.Errorf("%w: the locked-memory limit (ulimit -l) is %d KiB, and the device needs %d KiB and more for each peer",
		err, sys.LockLimit()>>10, d.sizes.Locked()>>10+1)
}
