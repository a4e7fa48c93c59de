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

// An shmTransport is a transport over the provider shm, with ways round its faults.
//
// In libfabric 1.17 it matches an unexpected message by the mask of some earlier receive. So it is
// never given a mask.
//
// Endpoints in one OS process use each other's mappings, and would fault once one had closed. So a closed
// endpoint is destroyed only when its peers in this OS process have closed too.
type shmTransport struct {
	*transport
	files         files
	sendEndpoints []*sendEndpoint
	sending       []*sendEndpoint // by operation
	addresses     map[mtl.Peer][]byte

	// Guarded by local.
	localPeers        []*shmTransport // peers in this OS process
	closed, destroyed bool
}

// local has this OS process's transports that have not closed, by address.
var local = struct {
	sync.Mutex
	open map[string]*shmTransport
}{open: map[string]*shmTransport{}}

func openSHM(offer fabric.Offer, config fabric.Config) (mtl.Transport, error) {
	removeStaleOnce()
	s := &shmTransport{sending: make([]*sendEndpoint, config.Ops), addresses: map[mtl.Peer][]byte{}}
	config.Name, config.TagAsData = newName(), true
	t, err := openTransport(offer, config)
	if err != nil {
		return nil, err
	}
	s.transport = t
	s.files.hold(fileDirectory, config.Name)
	s.sendEndpoints = []*sendEndpoint{{transport: s.transport}}
	local.Lock()
	defer local.Unlock()
	local.open[string(s.address)] = s
	return s, nil
}

func (s *shmTransport) Connect(address []byte) (mtl.Peer, error) {
	local.Lock()
	defer local.Unlock()
	if other := local.open[string(address)]; other != nil {
		s.localPeers, other.localPeers = append(s.localPeers, other), append(other.localPeers, s)
	} else if bytes.Contains(address, []byte(namePrefix())) {
		return 0, errors.New("its endpoint has closed")
	}
	peer, err := s.transport.Connect(address)
	if err == nil {
		s.addresses[peer] = address
	}
	return peer, err
}

func (s *shmTransport) Close() (err error) {
	local.Lock()
	defer local.Unlock()
	s.closed = true
	delete(local.open, string(s.address))
	for _, other := range append(s.localPeers, s) {
		if other.closed && !other.destroyed && !slices.ContainsFunc(other.localPeers, func(n *shmTransport) bool { return !n.closed }) {
			err = errors.Join(err, other.destroy())
		}
	}
	return err
}

func (s *shmTransport) destroy() (err error) {
	s.destroyed = true
	defer s.files.release()
	for _, o := range s.sendEndpoints {
		err = errors.Join(err, o.Close())
	}
	return err
}
