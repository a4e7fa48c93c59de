//go:build verbs && linux && cgo

package verbs

import (
	"fmt"
	"slices"
	"sync"
	"syscall"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

// blocks are the library's own memory, which stays registered until it is freed. Each block and each window has a region of its own,
// so a key reaches nothing that lies beside it. Registering takes too long for the library's lock.
type blocks struct {
	mu     sync.Mutex // taken before that lock; it also keeps a device from starting or closing meanwhile
	all    map[*byte]block
	closed bool
}

type block struct {
	memory []byte
	use    btl.Use
}

// worthRegistering is false for a block that only ever travels in frames.
func (b block) worthRegistering() bool {
	return len(b.memory) > plan.Eager || b.use == btl.ForWindow && len(b.memory) > 0
}

// Register implements btl.Registrar.
func (t *transport) Register(memory []byte, use btl.Use) (taken bool, err error) {
	t.blocks.mu.Lock()
	defer t.blocks.mu.Unlock()
	b := block{memory, use}
	if t.blocks.closed || len(t.devices) == 0 || !b.worthRegistering() {
		return false, nil
	}
	var healthy []*device
	t.host.Do(func() {
		healthy = slices.DeleteFunc(slices.Clone(t.devices), func(d *device) bool { return !d.started || d.failure != nil })
	})
	for _, d := range healthy {
		if err := d.registerBlock(b); err != nil {
			t.deregisterBlock(memory)
			return false, err
		}
	}
	if t.blocks.all == nil {
		t.blocks.all = map[*byte]block{}
	}
	t.blocks.all[&memory[0]] = b
	return true, nil
}

// registerBlocks is for a device that starts late. A block that it cannot take travels like any other memory.
func (d *device) registerBlocks() {
	for _, b := range d.transport.blocks.all {
		if err := d.registerBlock(b); err != nil {
			d.transport.host.Logger.Debug("verbs leaves a block unregistered", "reason", err)
		}
	}
}

func (d *device) registerBlock(b block) error {
	access := messageAccess
	if b.use == btl.ForWindow { // whose owner reads it without waiting for a completion, so its writes must stay in order
		access = ibverbs.LocalWrite | ibverbs.RemoteRead | ibverbs.RemoteWrite
		if d.attr.Atomics {
			access |= ibverbs.RemoteAtomic
		}
	}
	if uint64(len(b.memory)) > d.attr.MaxMRSize {
		return fmt.Errorf("%w: device %s registers at most %d bytes, not %d", syscall.ENOMEM, d.name, d.attr.MaxMRSize, len(b.memory))
	}
	r := &region{device: d, span: sys.SpanOf(b.memory), holders: 1}
	err := d.transport.withLockableMemory(func() (err error) {
		r.Region, err = d.context.Register(r.span.Start, r.span.Len(), access)
		return err
	})
	if isLockLimit(err) {
		err = fmt.Errorf("%w: the locked-memory limit (ulimit -l) is %d KiB", err, sys.LockLimit()>>10)
	}
	if err != nil {
		return fmt.Errorf("registering %d bytes with device %s: %w", len(b.memory), d.name, err)
	}
	d.transport.host.Do(func() { d.persistent[b.use].Add(b.memory, r) })
	return nil
}

// Deregister implements btl.Registrar.
func (t *transport) Deregister(memory []byte) {
	t.blocks.mu.Lock()
	defer t.blocks.mu.Unlock()
	if !t.blocks.closed && len(memory) > 0 {
		delete(t.blocks.all, &memory[0])
		t.deregisterBlock(memory)
	}
}

// deregisterBlock does not give up the block's own hold, so that no transfer's release can deregister it again.
func (t *transport) deregisterBlock(memory []byte) {
	for _, d := range t.devices {
		var r *region
		t.host.Do(func() {
			for use := range d.persistent {
				if found, _ := d.persistent[use].Remove(memory); found != nil {
					r = found
				}
			}
		})
		if r != nil {
			r.Run()
			t.host.Do(r.Finish)
		}
	}
}

// stopRegistering leaves the regions to each device's close.
func (t *transport) stopRegistering() {
	t.blocks.mu.Lock()
	defer t.blocks.mu.Unlock()
	t.blocks.closed = true
}
