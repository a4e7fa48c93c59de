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

// A closeGuard makes Close wait for registrations in progress. Those take too long to run under the library's lock.
type closeGuard struct {
	mu     sync.RWMutex // taken before that lock
	closed bool
}

// worthRegistering is false for a block that only ever travels in frames.
func worthRegistering(memory []byte, use btl.Use) bool {
	return len(memory) > plan.Eager || use == btl.ForWindow && len(memory) > 0
}

// Register implements btl.Registrar.
func (t *transport) Register(memory []byte, use btl.Use) (taken bool, err error) {
	t.closeGuard.mu.RLock()
	defer t.closeGuard.mu.RUnlock()
	if t.closeGuard.closed || len(t.devices) == 0 || !worthRegistering(memory, use) {
		return false, nil
	}
	var healthy []*device
	t.host.Do(func() {
		healthy = slices.DeleteFunc(slices.Clone(t.devices), func(d *device) bool { return d.failure != nil })
	})
	for _, d := range healthy {
		if err := d.registerPersistent(memory, use); err != nil {
			t.deregisterPersistent(memory)
			return false, err
		}
	}
	return len(healthy) > 0, nil
}

func (d *device) registerPersistent(memory []byte, use btl.Use) error {
	access := ibverbs.LocalWrite | ibverbs.RemoteRead
	if use == btl.ForWindow {
		access |= ibverbs.RemoteWrite
		if d.attr.Atomics {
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
	d.transport.host.Do(func() { d.persistent[use].Add(memory, &region{Region: raw, persistent: memory}) })
	return nil
}

// Deregister implements btl.Registrar.
func (t *transport) Deregister(memory []byte) {
	t.closeGuard.mu.RLock()
	defer t.closeGuard.mu.RUnlock()
	if !t.closeGuard.closed && len(memory) > 0 {
		t.deregisterPersistent(memory)
	}
}

func (t *transport) deregisterPersistent(memory []byte) {
	for _, d := range t.devices {
		var r *region
		t.host.Do(func() {
			for use := range d.persistent {
				if found, _ := d.persistent[use].Remove(memory); found != nil {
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

// stopRegistering leaves the regions to each device's close.
func (t *transport) stopRegistering() {
	t.closeGuard.mu.Lock()
	defer t.closeGuard.mu.Unlock()
	t.closeGuard.closed = true
}

func (d *device) releasePersistent() error {
	var errs []error
	for use := range d.persistent {
		for r := range d.persistent[use].All() {
			errs = append(errs, r.Deregister())
		}
	}
	return errors.Join(errs...)
}

// persistentRegion returns the region that holds all of b, if there is one that suits. A window's is never
// offered to the receiver of a message, since its key could write.
func (d *device) persistentRegion(b []byte, access ibverbs.Access) *region {
	r, _, found := d.persistent[btl.ForMessages].Find(b)
	if !found && access&ibverbs.RemoteRead == 0 {
		r, _, _ = d.persistent[btl.ForWindow].Find(b)
	}
	return r
}
