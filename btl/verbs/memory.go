//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"syscall"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

// memory is all that a device has registered: its own pools, what kept.go keeps, and for the length of
// one transfer a caller's buffer. That is not cached, since Go may give an address other pages at any time.
type memory struct {
	pools      []byte // the receive buffers, the send buffers, and room for a batch's inline data
	poolRegion *region
	freeSends  []int32
	spare      []*region
	kept       [2]sys.Index[*region] // by btl.Use
	lent       int                   // bytes that peers may read now

	registered, copied int // bytes of streams so far
}

// A region is memory that is pinned against Go, and locked for the device.
type region struct {
	ibverbs.Region
	pinner runtime.Pinner
	kept   []byte // all of it, if it outlives transfers
}

func (d *device) register(b []byte, access ibverbs.Access) (r *region, err error) {
	if n := len(d.spare) - 1; n >= 0 {
		r, d.spare = d.spare[n], d.spare[:n]
	} else {
		r = new(region)
	}
	r.pinner.Pin(&b[0])
	if r.Region, err = d.context.Register(sys.Address(b), len(b), access); err != nil {
		d.recycle(r)
		return nil, err
	}
	return r, nil
}

// release returns once neither the device nor a peer can touch the memory, unless that is kept.
func (d *device) release(r *region) {
	if r.kept != nil {
		return
	}
	if err := r.Deregister(); err != nil {
		d.fail(err)
	}
	d.recycle(r)
}

func (d *device) recycle(r *region) {
	r.pinner.Unpin()
	d.spare = append(d.spare, r)
}

// registerPiece registers as much of the start of b as one request should move. If the memory
// cannot be locked the region is nil, and that much has to be copied.
func (p *port) registerPiece(b []byte, access ibverbs.Access) (r *region, size int) {
	d := p.device
	if r = d.keptRegion(b, access); r != nil {
		return r, min(len(b), p.maxMessage, btl.MaxStream)
	}
	size = min(len(b), d.sizes.Piece, p.maxMessage, int(min(d.attr.MaxMRSize, math.MaxInt)))
	if r, _ = d.register(b[:size], access); r != nil {
		d.registered += size
	}
	return r, size
}

func (d *device) makePools() (err error) {
	buffers := d.sizes.Receives + d.sizes.Sends
	size := buffers*plan.BufferSize + ibverbs.PostBatch*mostInline
	if d.pools, err = sys.MapAnonymous(size); err != nil {
		return err
	}
	for i := d.sizes.Receives; i < buffers; i++ {
		d.freeSends = append(d.freeSends, int32(i))
	}
	d.poolRegion, err = d.register(d.pools[:buffers*plan.BufferSize], ibverbs.LocalWrite)
	return err
}

func (d *device) freePools() (err error) {
	if d.poolRegion != nil {
		err = d.poolRegion.Deregister()
		d.recycle(d.poolRegion)
	}
	sys.Unmap(d.pools)
	return err
}

func (d *device) buffer(number int32) []byte {
	return d.pools[int(number)*plan.BufferSize:][:plan.BufferSize:plan.BufferSize]
}

// inlineRoom is where a request of the batch keeps its data until it is posted.
func (d *device) inlineRoom(request int) []byte {
	return d.pools[len(d.pools)-(request+1)*mostInline:][:mostInline]
}

// blameLockLimit explains the errors with which the kernel refuses to lock memory.
func (d *device) blameLockLimit(err error) error {
	limit := sys.LockLimit()
	if limit == math.MaxInt || !errors.Is(err, syscall.ENOMEM) && !errors.Is(err, syscall.EPERM) {
		return err
	}
	return fmt.Errorf("%w: the locked-memory limit (ulimit -l) is %d KiB, and the device needs %d KiB and more for each peer",
		err, limit>>10, d.sizes.Locked()>>10+1)
}
