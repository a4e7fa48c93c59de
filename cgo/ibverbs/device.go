//go:build verbs && linux

package ibverbs

/*
#cgo LDFLAGS: -libverbs
#include <infiniband/verbs.h>

// ibv_query_port is a macro.
static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr) {
	return ibv_query_port(context, port, attr);
}
*/
import "C"

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"unsafe"
)

// check turns what most verbs return, 0 or an errno, into an error.
func check(verb string, status C.int) error {
	if status == 0 {
		return nil
	}
	return os.NewSyscallError(verb, syscall.Errno(max(status, -status)))
}

// failed is the error of a verb that returned no object. Not every provider sets errno.
func failed(verb string, errno error) error {
	return os.NewSyscallError(verb, cmp.Or(errno, error(syscall.EIO)))
}

// A Device is an adapter that is not open.
type Device struct {
	Name string
	// InfiniBand says that it has InfiniBand's transport, as RoCE does and iWARP does not.
	InfiniBand bool
	raw        *C.struct_ibv_device
}

// Devices lists the adapters. They can be opened until release is called.
func Devices() (devices []Device, release func(), err error) {
	var count C.int
	list, errno := C.ibv_get_device_list(&count)
	if list == nil {
		return nil, nil, failed("ibv_get_device_list", errno)
	}
	for _, raw := range unsafe.Slice(list, count) {
		devices = append(devices, Device{C.GoString(C.ibv_get_device_name(raw)), raw.transport_type == C.IBV_TRANSPORT_IB, raw})
	}
	return devices, func() { C.ibv_free_device_list(list) }, nil
}

// A Context is an open device, with one protection domain.
type Context struct {
	raw     *C.struct_ibv_context
	domain  *C.struct_ibv_pd
	regions regions
	child   bool // raw belongs to another Context
}

// Open opens the device.
func (d Device) Open() (*Context, error) {
	raw, errno := C.ibv_open_device(d.raw)
	if raw == nil {
		return nil, failed("ibv_open_device", errno)
	}
	c := &Context{raw: raw}
	c.domain, errno = C.ibv_alloc_pd(raw)
	if c.domain == nil {
		C.ibv_close_device(raw)
		return nil, failed("ibv_alloc_pd", errno)
	}
	if err := syscall.SetNonblock(c.Descriptor(), true); err != nil {
		_ = c.Close() // err is the cause
		return nil, os.NewSyscallError("fcntl", err)
	}
	return c, nil
}

// NewDomain returns the same open device with another protection domain. The keys of one domain are no good on the queue pairs
// of another. Both have the same asynchronous events.
func (c *Context) NewDomain() (*Context, error) {
	domain, errno := C.ibv_alloc_pd(c.raw)
	if domain == nil {
		return nil, failed("ibv_alloc_pd", errno)
	}
	return &Context{raw: c.raw, domain: domain, child: true}, nil
}

// Close comes after that of every queue, and of every Context from NewDomain.
func (c *Context) Close() error {
	err := errors.Join(c.regions.close(), check("ibv_dealloc_pd", C.ibv_dealloc_pd(c.domain)))
	if c.child {
		return err
	}
	if status, errno := C.ibv_close_device(c.raw); status != 0 {
		return failed("ibv_close_device", errno)
	}
	return err
}

// DeviceAttr is part of struct ibv_device_attr.
type DeviceAttr struct {
	Ports                     int
	MaxMRSize                 uint64
	MaxQPWR, MaxCQE, MaxSRQWR int // the last is 0 if it has no shared receive queues
	MaxReadsOut, MaxReadsIn   int // reads and atomics in flight on a queue pair
	Atomics                   bool
}

// Query returns the device's limits.
func (c *Context) Query() (DeviceAttr, error) {
	var a C.struct_ibv_device_attr
	err := check("ibv_query_device", C.ibv_query_device(c.raw, &a))
	return DeviceAttr{
		Ports: int(a.phys_port_cnt), MaxMRSize: uint64(a.max_mr_size),
		MaxQPWR: int(a.max_qp_wr), MaxCQE: int(a.max_cqe), MaxSRQWR: int(a.max_srq_wr),
		MaxReadsOut: int(a.max_qp_init_rd_atom), MaxReadsIn: int(a.max_qp_rd_atom),
		Atomics: a.atomic_cap == C.IBV_ATOMIC_HCA || a.atomic_cap == C.IBV_ATOMIC_GLOB,
	}, err
}

// PortAttr is part of struct ibv_port_attr.
type PortAttr struct {
	State                         string
	Active, Ethernet, GRHRequired bool
	LID                           uint16
	MTU, MaxMessage, PKeys        int
	Width, Speed                  uint8 // codes
}

// QueryPort describes a port. They count from 1.
func (c *Context) QueryPort(port int) (PortAttr, error) {
	var a C.struct_ibv_port_attr
	err := check("ibv_query_port", C.query_port(c.raw, C.uint8_t(port), &a))
	return PortAttr{
		State: C.GoString(C.ibv_port_state_str(a.state)), Active: a.state == C.IBV_PORT_ACTIVE,
		Ethernet: a.link_layer == C.IBV_LINK_LAYER_ETHERNET, GRHRequired: a.flags&C.IBV_QPF_GRH_REQUIRED != 0,
		LID: uint16(a.lid), MTU: 128 << a.active_mtu, MaxMessage: int(a.max_msg_sz), PKeys: int(a.pkey_tbl_len),
		Width: uint8(a.active_width), Speed: uint8(a.active_speed),
	}, err
}

// QueryPKey returns an entry of a port's partition table.
func (c *Context) QueryPKey(port, index int) (uint16, error) {
	var key C.__be16
	if status, errno := C.ibv_query_pkey(c.raw, C.uint8_t(port), C.int(index), &key); status != 0 {
		return 0, failed("ibv_query_pkey", errno)
	}
	return binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&key))[:]), nil
}

// A GIDEntry is a valid entry of a port's GID table.
type GIDEntry struct {
	GID         [16]byte
	Port, Index int
	RoCEv2      bool
}

// QueryGIDs returns the valid GIDs of all ports.
func (c *Context) QueryGIDs() (gids []GIDEntry, err error) {
	// The kernel's interface gives a buffer's length 16 bits.
	entries := make([]C.struct_ibv_gid_entry, (1<<16-1)/C.sizeof_struct_ibv_gid_entry)
	count := C.ibv_query_gid_table(c.raw, &entries[0], C.size_t(len(entries)), 0)
	if count < 0 {
		return nil, check("ibv_query_gid_table", C.int(count))
	}
	for _, e := range entries[:count] {
		gids = append(gids, GIDEntry{e.gid, int(e.port_num), int(e.gid_index), e.gid_type == C.IBV_GID_TYPE_ROCE_V2})
	}
	return gids, nil
}
