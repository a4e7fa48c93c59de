//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"syscall"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

// memory is all that a device has registered: its own pools, the persistent regions, and a caller's buffer for the
// length of one transfer. A caller's buffer is not cached, since Go may put other pages at its address at any time.
type memory struct {
	pools      []byte // the receive buffers, the send buffers, and room for a batch's inline data
	poolRegion *region
	freeSends  []int32
	spare      []*region
	persistent [2]sys.Index[*region] // by btl.Use
	exposed    int                   // bytes that peers may read now

	registered, copied int // bytes of streams so far
}

// A region is memory that is pinned against Go, and locked for the device.
type region struct {
	ibverbs.Region
	pinner     runtime.Pinner
	persistent []byte // all of it, if it outlives transfers
}

func (d *device) register(b []byte, access ibverbs.Access) (*region, error) {
	r := d.newRegion()
	if err := r.lock(d.context, b, access); err != nil {
		d.recycle(r)
		return nil, err
	}
	return r, nil
}

func (d *device) newRegion() (r *region) {
	n := len(d.spare) - 1
	if n < 0 {
		return new(region)
	}
	r, d.spare = d.spare[n], d.spare[:n]
	return r
}

// lock pins and registers b. It does not need the library's lock.
func (r *region) lock(context *ibverbs.Context, b []byte, access ibverbs.Access) (err error) {
	r.pinner.Pin(&b[0])
	r.Region, err = context.Register(sys.Address(b), len(b), access)
	return err
}

// release deregisters a region, unless it is persistent. Neither the device nor a peer can touch the memory afterwards.
func (d *device) release(r *region) {
	if r.persistent != nil {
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

func (d *device) makePools() (err error) {
	buffers := d.sizes.Receives + d.sizes.Sends
	size := buffers*plan.BufferSize + ibverbs.PostBatch*maxInline
	d.pools, err = sys.MapAnonymous(size)
	if err != nil {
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
	return d.pools[len(d.pools)-(request+1)*maxInline:][:maxInline]
}

// explainLockLimit explains the errors with which the kernel refuses to lock memory.
func (d *device) explainLockLimit(err error) error {
	limit := sys.LockLimit()
	if limit == math.MaxInt || !errors.Is(err, syscall.ENOMEM) && !errors.Is(err, syscall.EPERM) {
		return err
	}
	return fmt.Errorf("%w: the locked-memory limit (ulimit -l) is %d KiB, and the device needs %d KiB and more for each peer",
		err, limit>>10, d.sizes.Locked()>>10+1)
}
