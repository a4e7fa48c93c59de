//go:build ofi && linux

package ofi

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/volley/volley/cgo/fabric"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/mtl"
)

// A transport is one endpoint. Its address has four parts, between spaces: the provider's name, this machine's boot ID
// if the endpoint reaches no other machine, the fingerprint of its UUID if it has one, and the provider's own address.
type transport struct {
	endpoint    *fabric.Endpoint
	config      fabric.Config
	provider    string
	localOnly   bool
	uuid        uuid
	limits      mtl.Limits
	address     []byte
	inserted    map[string]mtl.Peer
	completions []mtl.Completion
}

var thisMachine = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, failure_timeout finds what is out of reach
	return string(bytes.TrimSpace(id))
})

func openTransport(offer fabric.Offer, config fabric.Config) (*transport, error) {
	endpoint, err := openWithinPorts(offer, config)
	if err != nil {
		return nil, err
	}
	address, err := endpoint.Address()
	if err != nil {
		_ = endpoint.Close() // err is the cause
		return nil, err
	}
	localOnly, machine := offer.Provider == "shm" || offer.Domain == "lo", ""
	if localOnly {
		machine = thisMachine()
	}
	key := uuids[offer.Provider]
	return &transport{
		endpoint: endpoint, config: config, provider: offer.Provider, localOnly: localOnly, uuid: key, inserted: map[string]mtl.Peer{},
		address: append([]byte(offer.Provider+" "+machine+" "+key.fingerprint()+" "), address...),
		limits:  mtl.Limits{Bits: offer.TagBits, Inject: offer.Inject, Message: offer.Message, Receives: offer.Receives, Maskless: config.TagAsData},
	}, nil
}

// OpenBulk implements mtl.BulkOpener: fi_cancel does not end a receive that has matched, and fi_av_remove ends nothing.
func (t *transport) OpenBulk() (mtl.Transport, error) {
	// There a second endpoint takes one of the adapter's few contexts, and without an adapter it takes the first one's
	// address. Connecting also blocks until the peer polls that very endpoint, so two kinds could deadlock.
	if t.provider == "psm2" {
		return nil, errors.ErrUnsupported
	}
	config := t.config
	config.Arena = config.Arena[:1] // it has no use for the rest, which would count against the locked-memory limit
	return openEndpoint(t.endpoint.Offer(), config)
}

func (t *transport) Limits() mtl.Limits { return t.limits }

func (t *transport) Address() []byte { return t.address }

func (t *transport) Connect(address []byte) (mtl.Peer, error) {
	if peer, known := t.inserted[string(address)]; known {
		return peer, nil
	}
	provider, rest, _ := bytes.Cut(address, []byte(" "))
	machine, rest, _ := bytes.Cut(rest, []byte(" "))
	fingerprint, own, _ := bytes.Cut(rest, []byte(" "))
	if string(provider) != t.provider {
		return 0, fmt.Errorf("it chose the provider %.40q and this process %q; all must choose alike", provider, t.provider)
	}
	if (t.localOnly || len(machine) > 0) && string(machine) != thisMachine() {
		return 0, fmt.Errorf("%w: shm and the domain lo serve one host; set ofi_provider and ofi_domain", errors.ErrUnsupported)
	}
	if string(fingerprint) != t.uuid.fingerprint() {
		return 0, fmt.Errorf("it has another UUID; start jobs that will meet with the same %s", t.uuid.variable)
	}
	peer, err := t.endpoint.Insert(own)
	if err == nil {
		t.inserted[string(address)] = mtl.Peer(peer)
	}
	return mtl.Peer(peer), err
}

// Disconnect does not remove the address: fi_av(3) leaves undefined what that does to operations in
// flight, and RxM would keep the connection anyway.
func (*transport) Disconnect(mtl.Peer) {}

func (t *transport) Inject(to mtl.Peer, bits uint64, payload []byte) (bool, error) {
	return t.endpoint.Inject(uint64(to), bits, payload)
}

func (t *transport) Send(op mtl.Op, to mtl.Peer, bits uint64, buf []byte) (bool, error) {
	return t.endpoint.Send(int(op), uint64(to), bits, buf)
}

func (t *transport) Recv(op mtl.Op, bits, ignore uint64, buf []byte) (bool, error) {
	return t.endpoint.Recv(int(op), bits, ignore, buf)
}

func (t *transport) Cancel(op mtl.Op) bool { return t.endpoint.Cancel(int(op)) }

func (t *transport) Poll() []mtl.Completion {
	t.completions = t.completions[:0]
	t.collect(t.endpoint)
	return t.completions
}

func (t *transport) collect(from *fabric.Endpoint) {
	for _, c := range from.Poll() {
		var err error
		if c.Err == fabric.Canceled {
			err = core.ErrCanceled
		} else if c.Err != 0 {
			err = c.Err
		}
		matched := ^uint64(0) >> (64 - t.limits.Bits) // a provider need not clear the others
		t.completions = append(t.completions, mtl.Completion{Op: mtl.Op(c.Op), Bits: c.Tag & matched, Len: c.Len, Err: err})
	}
}

func (t *transport) Descriptor() int { return t.endpoint.Descriptor() }

func (t *transport) Arm() bool { return t.endpoint.TryWait() }

func (t *transport) Close() error { return t.endpoint.Close() }
