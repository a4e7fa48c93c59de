//go:build verbs && linux

package ibverbs

/*
#include <infiniband/verbs.h>

// Only this form takes optional flags, which it drops if the kernel has none.
static struct ibv_mr *reg_mr(struct ibv_pd *domain, uintptr_t address, size_t length, unsigned access) {
	return ibv_reg_mr_iova2(domain, (void *)address, length, address, access);
}
*/
import "C"

import (
	"errors"
	"os"
	"sync"
)

// Access is a set of enum ibv_access_flags. The device may always read.
type Access uint32

// The members of an Access.
const (
	LocalWrite   Access = C.IBV_ACCESS_LOCAL_WRITE
	RemoteRead   Access = C.IBV_ACCESS_REMOTE_READ
	RemoteWrite  Access = C.IBV_ACCESS_REMOTE_WRITE
	RemoteAtomic Access = C.IBV_ACCESS_REMOTE_ATOMIC
	// RelaxedOrdering lets the device's writes pass each other. All are still in memory before their completion.
	RelaxedOrdering Access = C.IBV_ACCESS_RELAXED_ORDERING
)

// A Region is registered memory.
type Region struct {
	LocalKey, RemoteKey uint32
	raw                 *C.struct_ibv_mr
}

// regions are those of a context. Registering takes long, so it may be done by any goroutine, also while the context closes.
type regions struct {
	closing sync.RWMutex
	closed  bool
	all     sync.Map // a set of *C.struct_ibv_mr
}

// Register locks memory, and lets the device use it. Once the context has closed it fails.
func (c *Context) Register(address uintptr, length int, access Access) (Region, error) {
	c.regions.closing.RLock()
	defer c.regions.closing.RUnlock()
	if c.regions.closed {
		return Region{}, os.ErrClosed
	}
	raw, errno := C.reg_mr(c.domain, C.uintptr_t(address), C.size_t(length), C.uint(access))
	if raw == nil {
		return Region{}, failed("ibv_reg_mr", errno)
	}
	c.regions.all.Store(raw, nil)
	return Region{uint32(raw.lkey), uint32(raw.rkey), raw}, nil
}

// Deregister returns once the device can no longer touch the memory. Close does that for the regions that are left.
func (c *Context) Deregister(r Region) error {
	c.regions.closing.RLock()
	defer c.regions.closing.RUnlock()
	if c.regions.closed {
		return nil
	}
	c.regions.all.Delete(r.raw)
	return check("ibv_dereg_mr", C.ibv_dereg_mr(r.raw))
}

func (r *regions) close() (err error) {
	r.closing.Lock()
	defer r.closing.Unlock()
	r.closed = true
	for raw := range r.all.Range {
		err = errors.Join(err, check("ibv_dereg_mr", C.ibv_dereg_mr(raw.(*C.struct_ibv_mr))))
	}
	return err
}
