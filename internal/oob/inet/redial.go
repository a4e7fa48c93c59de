package inet

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/secure"
)

// A Redialer makes the connection that takes the place of a broken one.
type Redialer struct {
	connector *Connector
	next      oob.ConnID
	record    Record
	used      netip.Addr                     // by the peer's end of the connection
	proven    atomic.Pointer[netip.AddrPort] // where the peer has accepted this process, or nil
}

// probeTime is ample for a probe to be on its way. A firewall that drops it costs a connection this long.
const probeTime = 20 * time.Millisecond

// NewRedialer is called in Join, with the record of the other end.
//
// A refusal shows that the peer has died only if no firewall can be the cause. So the end that has accepted conn
// probes the other direction, while the peer is known to be alive. Loopback needs no probe.
func (c *Connector) NewRedialer(conn *oob.Conn, id oob.ConnID, dialed bool, record Record) *Redialer {
	remote := addressOf(conn.RemoteAddr())
	id.Epoch++
	r := &Redialer{connector: c, next: id, record: record, used: remote.Addr()}
	last, _ := c.redialers.Swap(id.Peer, r)
	earlier, ok := last.(*Redialer)
	if dialed {
		r.proven.Store(&remote)
	} else if i := slices.IndexFunc(record.Addresses, isLoopback); i >= 0 && oob.IsLocal(conn) && record.stack == c.stack {
		r.proven.Store(&record.Addresses[i])
	} else if ok && earlier.used == r.used { // the fault that broke the last connection could spoil a probe
		r.proven.Store(earlier.proven.Load())
	}
	if r.proven.Load() != nil {
		return r
	}
	probed := make(chan struct{})
	go func() {
		defer close(probed)
		r.probe(conn.TLS.Peer)
	}()
	select {
	case <-probed:
	case <-time.After(probeTime):
	}
	return r
}

func isLoopback(a netip.AddrPort) bool { return a.Addr().IsLoopback() }

// probe tries the address that the peer called from. If the peer does not listen there, as behind a NAT, it tries the best one, and
// makes sure that no stranger answers.
func (r *Redialer) probe(peer secure.Fingerprint) {
	addresses, key := r.record.Addresses, &peer
	if i := slices.IndexFunc(addresses, func(a netip.AddrPort) bool { return a.Addr() == r.used }); i >= 0 {
		addresses, key = addresses[i:], nil
	} else {
		addresses, _ = r.connector.rank(r.record)
	}
	if len(addresses) > 0 && r.connector.inner.Probe(candidate(addresses[0]), key) {
		r.proven.Store(&addresses[0])
	}
}

// Rail is that of the connection.
func (r *Redialer) Rail() int { return r.next.Rail }

// Redial makes one attempt, as [btl.Resumable] says. It tries the connection's own address first, or last if that has stalled.
func (r *Redialer) Redial(ctx context.Context, stalled bool) error {
	addresses, unusable := r.connector.rank(r.record)
	proven := r.proven.Load()
	var first, last []oob.Candidate
	for _, address := range addresses {
		at := candidate(address)
		at.Proven = proven != nil && *proven == address
		if (address.Addr() == r.used) == stalled {
			last = append(last, at)
		} else {
			first = append(first, at)
		}
	}
	err := r.connector.inner.Connect(ctx, r.next, append(first, last...))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, oob.ErrEnded):
		return oob.Mark(errors.New(err.Error()), btl.ErrGone)
	}
	return oob.Mark(withReason(err, unusable), btl.ErrPassing)
}
