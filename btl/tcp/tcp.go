// Package tcp is the transport that works wherever there is a network. Every connection begins with TLS, and
// goes on with it or in clear, as the parameter encrypt says. The package is volley's own, and may change.
//
// Package net sets connections up. After that their sockets leave Go's poller, and are used with
// non-blocking system calls by whichever goroutine holds the library's lock.
package tcp

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys/fdset"
)

var linksParam = param.New("tcp_links", "1",
	"TCP connections to each peer. Two ranks use the lower of their values.", param.Int(1, inet.MaxRails))

type transport struct {
	rails  int
	policy secure.Policy
	params param.Values

	host      btl.Host
	connector *inet.Connector
	contacted sync.Map // has the peers that may have attached a link since they were last forgotten
	hostWatch *oob.Checker
	isOpen    atomic.Bool
	poller
}

// New returns the transport, not yet open.
func New(params param.Values) inet.StandIn {
	return &transport{rails: linksParam.Get(params), policy: secure.PolicyOf(params), params: params}
}

func (t *transport) Info() btl.Info { return btl.Info{Name: "tcp", Exclusivity: btl.ExclusivityTCP} }

func (t *transport) Open(host btl.Host) ([]byte, error) {
	set, err := fdset.New()
	if err != nil {
		return nil, err
	}
	t.host, t.poller = host, poller{set: set, wake: host.Wake, links: map[int]*link{}}
	t.hostWatch = oob.NewChecker(host, t.checkHosts)
	t.goodbyes = oob.NewChecker(btl.Host{Do: host.Do}, t.checkGoodbyes) // with no timeout, it has the shortest period
	t.connector = inet.NewConnector(host, oob.Config{Service: "tcp", Join: t.join, Resumable: true})
	record, err := t.connector.Listen(t.params, t.rails)
	if err != nil {
		_ = t.Close() // err is the cause
	}
	t.isOpen.Store(err == nil)
	return record, err
}

func (t *transport) Connect(ctx context.Context, peer btl.Name, published []byte) error {
	r, err := inet.ParseRecord(published)
	if err != nil {
		return err
	}
	if err := t.connector.Connect(ctx, oob.ConnID{Peer: peer}, r); err != nil {
		return err
	}
	// The first link is in use by now, so the peer is connected whatever becomes of the others.
	for rail := 1; rail < min(t.rails, r.Rails); rail++ {
		if err := t.connector.Connect(ctx, oob.ConnID{Peer: peer, Rail: rail}, r); err != nil {
			t.host.Logger.Debug("tcp has fewer links than tcp_links asks for", "peer", peer, "links", rail, "error", err)
			break
		}
	}
	return nil
}

func (t *transport) Widen() ([]byte, error) { return t.connector.Widen() }

func (t *transport) Forget(peer btl.Name) {
	t.contacted.Delete(peer)
	t.connector.Forget(peer)
}

func (t *transport) Close() error {
	t.isOpen.Store(false)
	t.connector.Close()
	t.hostWatch.Stop()
	t.goodbyes.Stop()
	return t.set.Close()
}
