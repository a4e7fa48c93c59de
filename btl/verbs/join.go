//go:build verbs && linux && cgo

package verbs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
)

// A handshake is one end's state while a job's link is set up.
//
// Both ends describe the rail and list their ports, and compute the same paths from that. They try those in step, until one
// answers both. If none does, the rail may get a stand-in. The acceptor attaches first, and has no credit until
// the dialer has attached too.
type handshake struct {
	setup
	id oob.ConnID

	ours, theirs wire.Hello
	redialer     *inet.Redialer
	rail         *rail // from the time of attaching
	away         bool  // the present try is not between the rail's first ports
}

// join turns an authenticated connection into a link.
func (t *transport) join(ctx context.Context, conn *oob.Conn, id oob.ConnID, dialed bool) error {
	defer conn.Close()
	h := &handshake{setup: setup{transport: t, conn: conn, dialed: dialed, mtuWarning: &t.jobMTUWarning}, id: id}
	if err := h.greet(ctx); err != nil {
		return err
	}
	err := h.findPath(ctx)
	if err == nil {
		return h.finish(ctx)
	}
	if isPathError(err) && h.wantsStandIn() {
		return h.useStandIn(ctx, err)
	}
	return err
}

// wantsStandIn is for a rail without a path. At first contact one is worth it only while a port is down, which may pass.
func (h *handshake) wantsStandIn() bool {
	portDown := slices.ContainsFunc(slices.Concat(h.ours.Ports, h.theirs.Ports), func(p plan.Port) bool { return len(p.GIDs) == 0 })
	return h.ours.StandIn && h.theirs.StandIn && !h.improving() && (h.ours.Resumes || h.theirs.Resumes || h.id.Rail == 0 && portDown)
}

// improving reports whether the rail works at both ends, so that only a better link is of use.
func (h *handshake) improving() bool {
	return h.ours.Standing != wire.Broken && h.ours.Standing == h.theirs.Standing
}

func (h *handshake) greet(ctx context.Context) (err error) {
	h.host.Do(func() {
		err = context.Cause(ctx)
		if err == nil && h.dialed { // from now on the peer may attach
			h.railOf(h.id)
		}
		h.ours = wire.Hello{Terms: h.terms(h.peers[h.id.Peer][h.id.Rail]), Record: h.connector.Record(), Ports: h.describePorts()}
	})
	if err != nil {
		return err
	}
	body, err := h.step(wire.Greeting, h.ours.Encode(), nil)
	if err == nil {
		h.theirs, err = wire.ParseHello(body)
	}
	if err != nil {
		return err
	}
	record, err := inet.ParseRecord(h.theirs.Record)
	if err == nil {
		h.redialer = h.connector.NewRedialer(h.conn, h.id, h.dialed, record)
	}
	return err
}

// finish has both ends attach the link of the last try, or else abandons that.
func (h *handshake) finish(ctx context.Context) error {
	defer h.pauseAtomics(ctx)()
	err := h.keepSideChannel()
	if err == nil {
		err = h.awaitReady(ctx)
	}
	h.conn.Close()
	return h.attachOrAbandon(err, h.attach)
}

// pauseAtomics waits until a link that still works has no atomic with its adapter, since its successor would leave that in doubt.
func (h *handshake) pauseAtomics(ctx context.Context) (resume func()) {
	var old *link
	for busy := h.ours.Resumes; busy; busy = busy && core.Pause(ctx, time.Millisecond) {
		h.host.Do(func() {
			if r := h.peers[h.id.Peer][h.id.Rail]; r != nil && r.link != nil {
				old, r.link.access.paused = r.link, true
			}
			busy = old != nil && old.state == open && old.hasAtomicOut()
		})
	}
	return func() {
		if old != nil {
			h.host.Do(func() {
				old.access.paused = h.rail != nil && h.rail.link != old
				old.retry()
			})
		}
	}
}

func (h *handshake) awaitReady(ctx context.Context) (err error) {
	if h.dialed {
		_, err = h.conn.Write(wire.Ready.Encode(nil))
	}
	var givenUp []byte
	if err == nil {
		givenUp, err = wire.Ready.Read(h.conn)
	}
	if err != nil && h.dialed && !h.ours.Resumes && oob.OwesGoodbye(context.Cause(ctx)) {
		_, _ = h.conn.Write(wire.Goodbye(0)) // in case the peer has attached
	}
	if len(givenUp) > 0 {
		return oob.ErrEnded
	}
	return err
}

var errForgotten = errors.New("the link ended in order, and has been forgotten")

// findRail runs under the lock. A peer that has missed the goodbye may resume a link from an earlier meeting.
func (h *handshake) findRail() error {
	if h.peers[h.id.Peer] == nil && (h.theirs.Resumes || h.ours.Resumes) {
		h.connector.Forget(h.id.Peer)
		return errForgotten
	}
	h.rail = h.railOf(h.id)
	return nil
}

func (h *handshake) newSuccessor() successor {
	return successor{h.transport, h.rail, h.id.Epoch, h.redialer}
}

// attach runs under the lock.
func (h *handshake) attach() (err error) {
	l := h.link
	err = h.watchSideChannel()
	if err != nil {
		return oob.Mark(err, btl.ErrPassing) // with no goodbye, which would end the rail
	}
	err = h.findRail()
	var sink btl.Sink
	if err == nil {
		l.successor = h.newSuccessor()
		sink, err = h.host.Attach(h.id.Peer, l)
	}
	switch {
	case h.dialed:
	case errors.Is(err, btl.ErrGone) && h.theirs.Resumes:
		l.writeSideChannel(wire.Ready.Encode([]byte{1}))
	default:
		l.writeSideChannel(wire.Ready.Encode(nil))
	}
	if err != nil {
		if oob.OwesGoodbye(err) {
			l.writeSideChannel(wire.Goodbye(0))
		}
		return err
	}
	h.adopt(l.path, l, nil)
	l.port.suspectUntil = time.Time{}
	l.port.links++
	h.openLink(sink)
	if h.away {
		h.startReturning(h.id.Peer, &l.successor)
	}
	return nil
}

// adopt makes one of l and s the rail's latest link.
func (h *handshake) adopt(over string, l *link, s *standIn) {
	r := h.rail
	if r.resumes() {
		h.noteSuccessor(over)
	} else if s != nil {
		h.warn("volley: falling back to a slower transport", "from", name, "to", over, "reason", s.why)
	}
	if r.home == wire.NoPort && l != nil {
		r.home = uint8(slices.Index(h.ports, l.port))
	}
	r.stopReturning()
	r.link, r.standIn, r.epoch, r.doubted = l, s, h.id.Epoch, false
}

// useStandIn hands the connection to the other transport. why says what is wrong with this one.
func (h *handshake) useStandIn(ctx context.Context, why error) error {
	return h.config.standIn.Join(ctx, h.conn, h.id, h.dialed, func(raw inet.StandInLink, attach func(btl.Link) error) error {
		if err := h.findRail(); err != nil {
			return err
		}
		s := &standIn{raw, h.newSuccessor(), why}
		if err := attach(s); err != nil {
			return err
		}
		h.adopt(h.config.standIn.Info().Name, nil, s)
		h.startReturning(h.id.Peer, &s.successor)
		return nil
	})
}
