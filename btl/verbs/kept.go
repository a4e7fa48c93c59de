//go:build verbs && linux && cgo

package verbs

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"syscall"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/sys"
)

// The library's own memory stays registered until it is freed. Each block and each window has a region
// of its own, so a key reaches nothing that lies beside it.

// A keeper keeps Close from overtaking a registration, which takes too long for the library's lock.
type keeper struct {
	mu     sync.RWMutex // taken before that lock
	closed bool
}

// worthKeeping is false for a block that only ever travels in frames.
func worthKeeping(memory []byte, use btl.Use) bool {
	return len(memory) > plan.Eager || use == btl.ForWindow && len(memory) > 0
}

// Register implements btl.Registrar.
func (t *transport) Register(memory []byte, use btl.Use) (taken bool, err error) {
	t.keeper.mu.RLock()
	defer t.keeper.mu.RUnlock()
	if t.keeper.closed || len(t.devices) == 0 || !worthKeeping(memory, use) {
		return false, nil
	}
	var sound []*device
	t.host.Do(func() {
		sound = slices.DeleteFunc(slices.Clone(t.devices), func(d *device) bool { return d.failure != nil })
	})
	for _, d := range sound {
		if err := d.keep(memory, use); err != nil {
			t.forgetKept(memory)
			return false, err
		}
	}
	return len(sound) > 0, nil
}

func (d *device) keep(memory []byte, use btl.Use) error {
	access := ibverbs.LocalWrite | ibverbs.RemoteRead
	if use == btl.ForWindow {
		if access |= ibverbs.RemoteWrite; d.attr.Atomics {
			access |= ibverbs.RemoteAtomic
		}
	}
	if uint64(len(memory)) > d.attr.MaxMRSize {
		return fmt.Errorf("%w: device %s registers at most %d bytes, not %d", syscall.ENOMEM, d.name, d.attr.MaxMRSize, len(memory))
	}
	raw, err := d.context.Register(sys.Address(memory), len(memory), access)
	if limit := sys.LockLimit(); limit != math.MaxInt && (errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EPERM)) {
		err = fmt.Errorf("%w: the locked-memory limit (ulimit -l) is %d KiB", err, limit>>10)
	}
	if err != nil {
		return fmt.Errorf("registering %d bytes with device %s: %w", len(memory), d.name, err)
	}
	d.transport.host.Do(func() { d.kept[use].Add(memory, &region{Region: raw, kept: memory}) })
	return nil
}

// Deregister implements btl.Registrar.
func (t *transport) Deregister(memory []byte) {
	t.keeper.mu.RLock()
	defer t.keeper.mu.RUnlock()
	if !t.keeper.closed && len(memory) > 0 {
		t.forgetKept(memory)
	}
}

func (t *transport) forgetKept(memory []byte) {
	for _, d := range t.devices {
		var r *region
		t.host.Do(func() {
			for use := range d.kept {
				if found, _ := d.kept[use].Remove(memory); found != nil {
					r = found
				}
			}
		})
		if r == nil {
			continue
		}
		if err := r.Deregister(); err != nil {
			t.host.Do(func() { d.fail(err) })
		}
	}
}

// stopKeeping leaves the regions to each device's close.
func (t *transport) stopKeeping() {
	t.keeper.mu.Lock()
	defer t.keeper.mu.Unlock()
	t.keeper.closed = true
}

func (d *device) releaseKept() error {
	var errs []error
	for use := range d.kept {
		for r := range d.kept[use].All() {
			errs = append(errs, r.Deregister())
		}
	}
	return errors.Join(errs...)
}

// keptRegion returns the region that holds all of b, if there is one that suits. A window's is never
// offered to the receiver of a message, since its key could write.
func (d *device) keptRegion(b []byte, access ibverbs.Access) *region {
	r, _, found := d.kept[btl.ForMessages].Find(b)
	if !found && access&ibverbs.RemoteRead == 0 {
		r, _, _ = d.kept[btl.ForWindow].Find(b)
	}
	return r
}
