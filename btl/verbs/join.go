//go:build verbs && linux && cgo

package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
)

// A railError is a reason why one rail has no link. Others may still have one.
type railError struct{ error }

func isRailError(err error) bool {
	_, here := errors.AsType[railError](err)
	_, there := errors.AsType[wire.Refusal](err)
	return here || there
}

// A handshake is one end's state while a link is set up.
//
// Both ends list their ports, and compute the same path from the lists. They make queue pairs and connect them, the
// acceptor first. The dialer then probes the path, so that a broken path loses only its rail and not the peer. The
// acceptor attaches first, and has no credit until the dialer has attached too.
type handshake struct {
	*transport
	conn   *oob.Conn
	id     oob.ConnID
	dialed bool

	link *link
	attr ibverbs.QPAttr
}

// join turns an authenticated connection into a link.
func (t *transport) join(ctx context.Context, conn *oob.Conn, id oob.ConnID, dialed bool) error {
	defer conn.Close()
	_, allTries := plan.AckTimeout(t.host.Timeout)

	h := &handshake{transport: t, conn: conn, id: id, dialed: dialed}
	err := h.choosePath()
	if err == nil {
		err = h.connect()
	}
	if err == nil && dialed {
		err = h.probe(ctx, allTries+time.Second)
	}
	if _, ours := errors.AsType[railError](err); ours {
		_ = h.send(wire.Refuse, []byte(err.Error())) // err is the cause
	}
	if err == nil {
		err = h.finish(ctx)
	}
	if err != nil && h.link != nil {
		t.host.Do(h.abandon)
	}
	return err
}

func (h *handshake) send(step wire.Step, body []byte) error {
	_, err := h.conn.Write(step.Encode(body))
	return err
}

// exchange sends and receives one step. The dialer sends first, and the acceptor replies only after act has succeeded.
func (h *handshake) exchange(step wire.Step, own []byte, act func(theirs []byte) error) error {
	if h.dialed {
		if err := h.send(step, own); err != nil {
			return err
		}
	}
	theirs, err := step.Read(h.conn)
	if err == nil {
		err = act(theirs)
	}
	if err == nil && !h.dialed {
		err = h.send(step, own)
	}
	return err
}

func (h *handshake) choosePath() error {
	var ports []port
	var own []plan.Port
	h.host.Do(func() {
		for _, p := range h.ports {
			ports, own = append(ports, *p), append(own, p.Port)
		}
	})
	return h.exchange(wire.Ports, wire.EncodePorts(own), func(body []byte) error {
		theirs, err := wire.ParsePorts(body)
		if err != nil {
			return err
		}
		isLower, lower, higher := h.isLower(h.id.Peer), own, theirs
		if !isLower {
			lower, higher = theirs, own
		}
		paths := plan.Pair(lower, higher)
		i := slices.IndexFunc(paths, func(p plan.Path) bool { return p.Lower.Port == h.id.Rail })
		switch {
		case paths == nil:
			return railError{fmt.Errorf("no two ports share a protocol, an address family and a partition: %v and %v", own, theirs)}
		case i < 0:
			return railError{fmt.Errorf("no port is left for rail %d", h.id.Rail)}
		}
		near, far := paths[i].Lower, paths[i].Higher
		if !isLower {
			near, far = far, near
		}
		return h.makeLink(h.ports[near.Port], &ports[near.Port], near.GID, &theirs[far.Port], far.GID)
	})
}

// makeLink reads a port through a copy, since it does not hold the lock.
func (h *handshake) makeLink(p, near *port, nearGID plan.GID, far *plan.Port, farGID plan.GID) error {
	d := near.device
	path := fmt.Sprintf("from %s at %v to %s at %v", near.Name, nearGID, far.Name, farGID)
	qp, err := d.queues.NewQP(d.sizes.Depth, d.inline)
	if err != nil {
		return railError{fmt.Errorf("%s: %w", path, d.explainLockLimit(err))}
	}
	h.link = &link{
		poller: &h.poller, device: d, port: p, qp: qp, path: path, bandwidth: min(near.Bandwidth, far.Bandwidth),
		probed: make(chan error, 1), fd: -1,
	}
	h.host.Do(func() {
		d.links[qp.Number] = h.link
		d.live++
	})
	timeout, _ := plan.AckTimeout(h.host.Timeout)
	h.attr = ibverbs.QPAttr{
		Port: near.number, PKeyIndex: near.pkeyIndex, MTU: min(near.MTU, far.MTU), SendPSN: rand.Uint32N(1 << 24),
		ReadsOut: 1, ReadsIn: 1, Timeout: timeout, Retries: plan.Retries, RNRTimer: plan.RNRTimer, RNRRetries: plan.RNRRetries,
		Atomics: d.attr.Atomics, DestLID: far.LID, ServiceLevel: h.config.serviceLevel,
		Global:  nearGID.Protocol != plan.InfiniBand || near.NeedsGRH || far.NeedsGRH,
		DestGID: farGID.Raw, SourceGID: int(nearGID.Index), TrafficClass: h.config.trafficClass, HopLimit: 64,
	}
	return nil
}

func (h *handshake) connect() error {
	l := h.link
	own := wire.Endpoint{QP: l.qp.Number, PSN: h.attr.SendPSN, Window: uint16(l.device.sizes.Window)}
	return h.exchange(wire.Endpoints, own.Encode(), func(body []byte) error {
		theirs, err := wire.ParseEndpoint(body)
		if err != nil {
			return err
		}
		h.attr.DestQP, h.attr.ReceivePSN = theirs.QP, theirs.PSN
		if err := l.qp.Connect(h.attr); err != nil {
			return railError{fmt.Errorf("%s: %w", l.path, err)}
		}
		h.host.Do(func() { l.granted = int(theirs.Window) })
		return nil
	})
}

// probe makes an RDMA write of zero bytes, which the peer's adapter answers by itself. It cannot detect a switch whose
// MTU is below the ports'.
func (h *handshake) probe(ctx context.Context, limit time.Duration) (err error) {
	l := h.link
	h.host.Do(func() {
		l.stage(ibverbs.Write) // past the device's share if need be: there is a margin
		l.device.urgent = true
		l.device.post()
	})
	select {
	case err = <-l.probed:
	case <-time.After(limit):
		err = fmt.Errorf("none in %v", limit)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err != nil {
		return railError{fmt.Errorf("no answer %s: %w; see verbs_gid and verbs_devices", l.path, err)}
	}
	return nil
}

func (h *handshake) finish(ctx context.Context) error {
	fd, err := sys.DupSocket(h.conn.Conn)
	if err != nil {
		return err
	}
	if h.dialed {
		err = h.send(wire.Ready, nil)
	}
	if err == nil {
		_, err = wire.Ready.Read(h.conn)
	}
	if err != nil {
		sys.Close(fd)
		if h.dialed && oob.OwesGoodbye(context.Cause(ctx)) {
			_, _ = h.conn.Write(wire.Goodbye(0)) // in case the peer has attached
		}
		return err
	}
	h.conn.Close()
	h.host.Do(func() { err = h.attach(fd) })
	return err
}

// attach runs under the lock, and owns fd.
func (h *handshake) attach(fd int) (err error) {
	l := h.link
	l.fd, l.tls = fd, h.conn.TLS
	select {
	case err = <-l.probed: // a fault since the probe
	default:
	}
	var sink btl.Sink
	err = cmp.Or(err, h.watch(fd, l.readSideChannel))
	if err == nil {
		sink, err = h.host.Attach(h.id.Peer, l)
	}
	if !h.dialed {
		l.writeSideChannel(wire.Ready.Encode(nil))
	}
	if err != nil {
		if oob.OwesGoodbye(err) {
			l.writeSideChannel(wire.Goodbye(0))
		}
		h.abandon() // before the peer's frames can arrive
		return err
	}
	l.sink, l.state = sink, open
	if h.dialed {
		l.credits, l.owed = l.granted, l.device.sizes.Window
		if !l.sendUpdate() {
			h.schedule(l)
		}
		l.device.post()
	}
	return nil
}

// abandon undoes makeLink, under the lock.
func (h *handshake) abandon() {
	if l := h.link; l.state == joining {
		l.release()
		l.destroy()
	}
}
