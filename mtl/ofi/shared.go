//go:build ofi && linux

package ofi

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/volley/volley/cgo/fabric"
	"github.com/volley/volley/mtl"
)

// A shared transport is one over the provider shm, which needs some care.
//
// In libfabric 1.17 it matches a message that has had to wait by the mask of some earlier receive. So it is
// never given a mask.
//
// Endpoints in one OS process use each other's mappings, and would fault once one had closed. So an endpoint
// lingers, unpolled, until its neighbours have closed too.
type shared struct {
	*transport
	files     files
	outlets   []*outlet
	sending   []*outlet // by operation
	addresses map[mtl.Peer][]byte

	// Guarded by local.
	neighbours        []*shared
	closed, destroyed bool
}

// local has this OS process's transports that have not closed, by address.
var local = struct {
	sync.Mutex
	open map[string]*shared
}{open: map[string]*shared{}}

func openShared(offer fabric.Offer, config fabric.Config) (mtl.Transport, error) {
	sweepOnce()
	s := &shared{sending: make([]*outlet, config.Ops), addresses: map[mtl.Peer][]byte{}}
	config.Name, config.Tunnel = newName(), true
	var err error
	if s.transport, err = openTransport(offer, config); err != nil {
		return nil, err
	}
	s.files.hold(config.Name)
	s.outlets = []*outlet{{transport: s.transport}}
	local.Lock()
	defer local.Unlock()
	local.open[string(s.address)] = s
	return s, nil
}

func (s *shared) Connect(address []byte) (mtl.Peer, error) {
	local.Lock()
	defer local.Unlock()
	if other := local.open[string(address)]; other != nil {
		s.neighbours, other.neighbours = append(s.neighbours, other), append(other.neighbours, s)
	} else if bytes.Contains(address, []byte(namePrefix())) {
		return 0, errors.New("its endpoint has closed")
	}
	peer, err := s.transport.Connect(address)
	if err == nil {
		s.addresses[peer] = address
	}
	return peer, err
}

func (s *shared) Close() (err error) {
	local.Lock()
	defer local.Unlock()
	s.closed = true
	delete(local.open, string(s.address))
	for _, other := range append(s.neighbours, s) {
		if other.closed && !other.destroyed && !slices.ContainsFunc(other.neighbours, func(n *shared) bool { return !n.closed }) {
			err = errors.Join(err, other.destroy())
		}
	}
	return err
}

func (s *shared) destroy() (err error) {
	s.destroyed = true
	defer s.files.release()
	for _, o := range s.outlets {
		err = errors.Join(err, o.Close())
	}
	return err
}
