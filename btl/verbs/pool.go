//go:build verbs && linux && cgo

package verbs

import (
	"math"
	"slices"
	"time"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

const (
	// leastSends is how many send buffers a link can always have, as far as the locked-memory limit allows.
	leastSends = 4
	// slabSize is the fewest buffers that the pool grows by.
	slabSize = 32
	// growthPause follows a refusal to lock more.
	growthPause = time.Second
)

// A pool is a device's registered buffers, for sending and for receiving. It grows, and never shrinks.
type pool struct {
	mappings [][]byte
	buffers  []buffer // by number
	free     []int32
	growth   growth
	refused  *time.Timer // ends the pause after a refusal; nil outside one
}

type buffer struct {
	bytes []byte
	key   uint32
}

// A slab is buffers that lie side by side in one region.
type slab struct {
	memory []byte
	key    uint32
	took   time.Duration // to register
}

// makeSlab needs no lock.
func (d *device) makeSlab(count int) (slab, error) {
	memory, err := sys.MapAnonymous(count * plan.BufferSize)
	if err != nil {
		return slab{}, err
	}
	clear(memory) // so that the time is that for pages which exist, as a caller's do
	start := time.Now()
	r, err := d.context.Register(sys.Address(memory), len(memory), ibverbs.LocalWrite|ibverbs.RelaxedOrdering)
	if err != nil {
		sys.Unmap(memory)
		return slab{}, err
	}
	return slab{memory, r.LocalKey, time.Since(start)}, nil
}

// probeMemory is a packet's worth of zeros, which probes read from and into.
type probeMemory struct {
	ibverbs.Region
	address uint64
	took    time.Duration // to register, at best
}

func (d *device) makeProbeMemory() error {
	zeros, err := sys.MapAnonymous(plan.MaxMTU)
	if err != nil {
		return err
	}
	r, took, err := d.registerTimed(zeros)
	if err != nil {
		sys.Unmap(zeros)
		return err
	}
	d.mappings, d.probed = append(d.mappings, zeros), probeMemory{r, uint64(sys.Address(zeros)), took}
	return nil
}

// registerTimed takes the quickest of a few tries. One that was interrupted would keep all buffers from being registered, and
// so the estimate from ever being corrected.
func (d *device) registerTimed(memory []byte) (r ibverbs.Region, least time.Duration, err error) {
	const tries = 3
	least = math.MaxInt64
	for try := 1; err == nil; try++ {
		start := time.Now()
		r, err = d.context.Register(sys.Address(memory), len(memory), messageAccess)
		least = min(least, time.Since(start))
		if err != nil || try == tries {
			break
		}
		err = d.context.Deregister(r)
	}
	return r, least, err
}

// makeFirstSlab takes the first measure of the device's costs.
func (d *device) makeFirstSlab() (first slab, err error) {
	first, err = d.makeSlab(d.sizes.Receives + d.sizes.Sends)
	if err != nil {
		return first, err
	}
	start, half := time.Now(), len(first.memory)/2
	copy(first.memory[:half], first.memory[half:])
	d.costs = plan.NewCosts(d.probed.took, first.took, 2*time.Since(start), len(first.memory))
	return first, nil
}

func (p *pool) addSlab(s slab) {
	p.mappings = append(p.mappings, s.memory)
	for bytes := range slices.Chunk(s.memory, plan.BufferSize) {
		p.free, p.buffers = append(p.free, int32(len(p.buffers))), append(p.buffers, buffer{bytes, s.key})
	}
}

func (p *pool) unmapSlabs() {
	for _, memory := range p.mappings {
		sys.Unmap(memory)
	}
}

// take needs a free buffer.
func (p *pool) take() (number int32) {
	last := len(p.free) - 1
	number, p.free = p.free[last], p.free[:last]
	return number
}

func (p *pool) give(number int32) { p.free = append(p.free, number) }

// forReceive describes a buffer to the device.
func (p *pool) forReceive(number int32) ibverbs.Buffer {
	b := &p.buffers[number]
	return ibverbs.Buffer{Address: uint64(sys.Address(b.bytes)), Length: plan.BufferSize, Key: b.key, Number: number}
}

// A growth is the job that adds a slab. count is 0 while there is none.
type growth struct {
	device *device
	count  int
	slab   slab
	err    error
}

// grow starts to add about count buffers, unless some are on their way or no more may be locked.
func (d *device) grow(count int) {
	count = min(max(count, slabSize), d.sizes.MostBuffers-len(d.buffers))
	if count > 0 && d.growth.count == 0 && d.refused == nil {
		d.growth = growth{device: d, count: count}
		d.transport.startJob(&d.growth)
	}
}

func (g *growth) Run() { g.slab, g.err = g.device.makeSlab(g.count) }

func (g *growth) Finish() {
	d := g.device
	g.count = 0
	if g.err == nil {
		d.adopt(g.slab)
		return
	}
	d.transport.clearCaches()
	d.refused = time.AfterFunc(growthPause, func() {
		d.transport.host.Do(func() {
			d.refused = nil
			d.feedStarved()
		})
	})
}

// adopt puts a new slab to use.
func (d *device) adopt(s slab) {
	if d.stopped {
		sys.Unmap(s.memory)
		return
	}
	d.addSlab(s)
	d.addReceives()
	d.feedStarved()
	d.transport.wake() // a link may have refused a frame
}
