//go:build ucx && linux && cgo

package ucx

import (
	"errors"
	"fmt"
	"math"

	"github.com/volley/volley/cgo/ucp"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/mtl"
)

// A transport does not register the arena: UCX copies short messages through buffers of its own.
type transport struct {
	worker      *ucp.Worker
	choice      string // of transports and devices, for errors
	descriptor  int
	ops         int
	endpoints   core.Slots[*ucp.Endpoint]
	completions [64]mtl.Completion
}

func newTransport(worker *ucp.Worker, choice string, ops int) (*transport, error) {
	if length := len(worker.Address()); length > mtl.MaxAddress {
		return nil, fmt.Errorf("the worker's address takes %d bytes, and the limit is %d: name fewer devices in ucx_devices", length, mtl.MaxAddress)
	}
	descriptor, err := worker.Descriptor()
	if err != nil {
		return nil, fmt.Errorf("the worker's descriptor: %w", err)
	}
	return &transport{worker: worker, choice: choice, descriptor: descriptor, ops: ops}, nil
}

func (t *transport) Limits() mtl.Limits {
	return mtl.Limits{Bits: 64, Inject: ucp.MaxInject, Message: math.MaxInt, Unaided: ucp.RendezvousFrom - 1, Receives: t.ops}
}

func (t *transport) Address() []byte { return t.worker.Address() }

func (t *transport) Connect(address []byte) (mtl.Peer, error) {
	if len(address) == 0 {
		return 0, errors.New("the peer's address is empty")
	}
	endpoint, err := t.worker.Connect(address)
	if err != nil {
		return 0, fmt.Errorf("with %s: %w", t.choice, err)
	}
	return mtl.Peer(t.endpoints.Add(endpoint)), nil
}

func (t *transport) Disconnect(peer mtl.Peer) {
	if endpoint, ok := t.endpoints.Get(uint64(peer)); ok {
		t.endpoints.Remove(uint64(peer))
		t.worker.Disconnect(endpoint)
	}
}

var errDisconnected = errors.New("the peer has been disconnected")

func (t *transport) Inject(to mtl.Peer, bits uint64, payload []byte) (taken bool, err error) {
	endpoint, ok := t.endpoints.Get(uint64(to))
	if !ok {
		return false, errDisconnected
	}
	return endpoint.Inject(bits, payload)
}

func (t *transport) Send(op mtl.Op, to mtl.Peer, bits uint64, buf []byte) (taken bool, err error) {
	endpoint, ok := t.endpoints.Get(uint64(to))
	if !ok {
		return false, errDisconnected
	}
	return t.worker.Send(int(op), endpoint, bits, buf)
}

func (t *transport) Recv(op mtl.Op, bits, ignore uint64, buf []byte) (taken bool, err error) {
	t.worker.Recv(int(op), nil, bits, ^ignore, buf)
	return true, nil
}

// RecvFrom implements mtl.PeerReceiver.
func (t *transport) RecvFrom(op mtl.Op, from mtl.Peer, bits uint64, buf []byte) (taken bool, err error) {
	endpoint, ok := t.endpoints.Get(uint64(from))
	if !ok {
		return false, errDisconnected
	}
	t.worker.Recv(int(op), endpoint, bits, math.MaxUint64, buf)
	return true, nil
}

// Register implements mtl.Registrar.
func (t *transport) Register(memory []byte) error {
	if err := t.worker.Register(memory); err != nil {
		return fmt.Errorf("registering %d bytes, which counts against the locked-memory limit (ulimit -l): %w", len(memory), err)
	}
	return nil
}

// Deregister implements mtl.Registrar.
func (t *transport) Deregister(memory []byte) { t.worker.Deregister(memory) }

func (t *transport) Cancel(op mtl.Op) (withdrawn bool) { return t.worker.Cancel(int(op)) }

func (t *transport) Poll() []mtl.Completion {
	t.worker.Poll()
	for i := range t.completions {
		c, ok := t.worker.Next()
		if !ok {
			return t.completions[:i]
		}
		if c.Cancelled {
			c.Err = core.ErrCanceled
		}
		t.completions[i] = mtl.Completion{Op: mtl.Op(c.Op), Bits: c.Tag, Len: c.Len, Err: c.Err}
	}
	return t.completions[:]
}

func (t *transport) Descriptor() int { return t.descriptor }

func (t *transport) Arm() bool { return t.worker.Arm() }

func (t *transport) Close() error {
	for endpoint := range t.endpoints.All() {
		t.worker.Disconnect(endpoint)
	}
	t.worker.Close()
	return nil
}
