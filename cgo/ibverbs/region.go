//go:build verbs && linux

package ibverbs

/*
#include <infiniband/verbs.h>

static struct ibv_mr *reg_mr(struct ibv_pd *domain, uintptr_t address, size_t length, int access) {
	return (ibv_reg_mr)(domain, (void *)address, length, access);
}
*/
import "C"

// Access is a set of enum ibv_access_flags. The device may always read.
type Access int

// The members of an Access.
const (
	LocalWrite   Access = C.IBV_ACCESS_LOCAL_WRITE
	RemoteRead   Access = C.IBV_ACCESS_REMOTE_READ
	RemoteWrite  Access = C.IBV_ACCESS_REMOTE_WRITE
	RemoteAtomic Access = C.IBV_ACCESS_REMOTE_ATOMIC
)

// A Region is registered memory.
type Region struct {
	LocalKey, RemoteKey uint32
	raw                 *C.struct_ibv_mr
}

// Register locks memory, and lets the device use it.
func (c *Context) Register(address uintptr, length int, access Access) (Region, error) {
	raw, errno := C.reg_mr(c.domain, C.uintptr_t(address), C.size_t(length), C.int(access))
	if raw == nil {
		return Region{}, failed("ibv_reg_mr", errno)
	}
	return Region{uint32(raw.lkey), uint32(raw.rkey), raw}, nil
}

// Deregister returns once the device can no longer touch the memory.
func (r Region) Deregister() error { return check("ibv_dereg_mr", C.ibv_dereg_mr(r.raw)) }
