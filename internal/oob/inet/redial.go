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
	c.hosts.Store(record.stack, r.used)
	last, _ := c.redialers.Swap(id.Peer, r)
	earlier, ok := last.(*Redialer)
	if dialed {
		r.proven.Store(&remote)
	} else if i := slices.IndexFunc(record.Addresses, isLoopback); i >= 0 && oob.IsLocal(conn) && record.stack == c.stack {
		r.proven.Store(&record.Addresses[i].AddrPort)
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

// probe tries the address that the peer called from. If the peer does not listen there, as behind a NAT, it tries the best one, and
// makes sure that no stranger answers.
func (r *Redialer) probe(peer secure.Fingerprint) {
	var at netip.AddrPort
	var key *secure.Fingerprint
	if i := indexOf(r.record.Addresses, r.used); i >= 0 {
		at = r.record.Addresses[i].AddrPort
	} else if paths, _ := r.connector.rank(r.record); paths != nil {
		at, key = paths[0].to.AddrPort, &peer
	}
	if at.IsValid() && r.connector.inner.Probe(oob.Candidate{Network: "tcp", Address: at.String()}, key) {
		r.proven.Store(&at)
	}
}

// Rail is that of the connection.
func (r *Redialer) Rail() int { return r.next.Rail }

// Redial makes one attempt, as [btl.Resumable] says. It tries the connection's own address first, though a better one that
// works again wins. If the connection has stalled, its address comes last and nothing waits for it.
func (r *Redialer) Redial(ctx context.Context, stalled bool) error {
	paths, unusable := r.connector.rank(r.record)
	candidates := candidatesOf(paths)
	if proven := r.proven.Load(); proven != nil {
		for i, p := range paths {
			candidates[i].Proven = p.to.AddrPort == *proven
		}
	}
	if i, last := indexOfPath(paths, r.used), len(paths)-1; i >= 0 && stalled {
		candidates[i].Tier = candidates[last].Tier
		moveTo(candidates, i, last)
	} else if i >= 0 {
		moveTo(candidates, i, 0)
	}
	err := r.connector.inner.Connect(ctx, r.next, candidates)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, oob.ErrEnded):
		return oob.Mark(errors.New(err.Error()), btl.ErrGone)
	}
	return oob.Mark(withReason(err, unusable), btl.ErrPassing)
}
