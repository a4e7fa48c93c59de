//go:build verbs && linux && cgo

package verbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/sys"
)

// A railError is a reason why one rail has no link. Others may still have one.
type railError struct{ error }

func isRailsFault(err error) bool {
	_, here := errors.AsType[railError](err)
	_, there := errors.AsType[wire.Refusal](err)
	return here || there
}

// A meeting is one end's part in setting a link up.
//
// Both ends list their ports, and so come to the same path. They make queue pairs and connect them,
// the acceptor first. The dialer then tries the path, so that one that does not work costs a rail
// and not the peer. The acceptor attaches first, and has no credit until the dialer has too.
type meeting struct {
	*transport
	conn   net.Conn
	line   oob.ConnID
	dialed bool

	link *link
	attr ibverbs.QPAttr
}

// join turns an authenticated connection into a link.
func (t *transport) join(ctx context.Context, conn net.Conn, line oob.ConnID, dialed bool) error {
	defer conn.Close()
	_, allTries := plan.AckTimeout(t.host.Timeout)
	defer inet.LimitJoin(conn, t.host.Timeout+2*allTries)()

	m := &meeting{transport: t, conn: conn, line: line, dialed: dialed}
	err := m.choosePath()
	if err == nil {
		err = m.connect()
	}
	if err == nil && dialed {
		err = m.probe(ctx, allTries+time.Second)
	}
	if _, ours := errors.AsType[railError](err); ours {
		_ = m.say(wire.Refuse, []byte(err.Error())) // err is the cause
	}
	if err == nil {
		err = m.finish(ctx)
	}
	if err != nil && m.link != nil {
		t.host.Do(m.abandon)
	}
	return err
}

func (m *meeting) say(step wire.Step, body []byte) error {
	_, err := m.conn.Write(step.Encode(body))
	return err
}

// take has both ends take a step. The acceptor acts on what it hears before it speaks.
func (m *meeting) take(step wire.Step, own []byte, act func(theirs []byte) error) error {
	if m.dialed {
		if err := m.say(step, own); err != nil {
			return err
		}
	}
	theirs, err := step.Read(m.conn)
	if err == nil {
		err = act(theirs)
	}
	if err == nil && !m.dialed {
		err = m.say(step, own)
	}
	return err
}

func (m *meeting) choosePath() error {
	var ports []port
	var own []plan.Port
	m.host.Do(func() {
		for _, p := range m.ports {
			ports, own = append(ports, *p), append(own, p.Port)
		}
	})
	return m.take(wire.Ports, wire.EncodePorts(own), func(body []byte) error {
		theirs, err := wire.ParsePorts(body)
		if err != nil {
			return err
		}
		isLower, lower, higher := m.isLower(m.line.Peer), own, theirs
		if !isLower {
			lower, higher = theirs, own
		}
		paths := plan.Pair(lower, higher)
		i := slices.IndexFunc(paths, func(p plan.Path) bool { return p.Lower.Port == m.line.Rail })
		switch {
		case paths == nil:
			return railError{fmt.Errorf("no two ports share a protocol, an address family and a partition: %v and %v", own, theirs)}
		case i < 0:
			return railError{fmt.Errorf("no port is left for rail %d", m.line.Rail)}
		}
		near, far := paths[i].Lower, paths[i].Higher
		if !isLower {
			near, far = far, near
		}
		return m.makeLink(m.ports[near.Port], &ports[near.Port], near.GID, &theirs[far.Port], far.GID)
	})
}

// makeLink reads a port through a copy, since it does not hold the lock.
func (m *meeting) makeLink(p, near *port, nearGID plan.GID, far *plan.Port, farGID plan.GID) error {
	d := near.device
	path := fmt.Sprintf("from %s at %v to %s at %v", near.Name, nearGID, far.Name, farGID)
	qp, err := d.queues.NewQP(d.sizes.Depth, d.inline)
	if err != nil {
		return railError{fmt.Errorf("%s: %w", path, d.blameLockLimit(err))}
	}
	m.link = &link{
		poller: &m.poller, device: d, port: p, qp: qp, path: path, bandwidth: min(near.Bandwidth, far.Bandwidth),
		probed: make(chan error, 1), fd: -1,
	}
	m.host.Do(func() {
		d.links[qp.Number] = m.link
		d.live++
	})
	timeout, _ := plan.AckTimeout(m.host.Timeout)
	m.attr = ibverbs.QPAttr{
		Port: near.number, PKeyIndex: near.pkeyIndex, MTU: min(near.MTU, far.MTU), SendPSN: rand.Uint32N(1 << 24),
		ReadsOut: 1, ReadsIn: 1, Timeout: timeout, Retries: plan.Retries, RNRTimer: plan.RNRTimer, RNRRetries: plan.RNRRetries,
		Atomics: d.attr.Atomics, DestLID: far.LID, ServiceLevel: m.config.serviceLevel,
		Global:  nearGID.Protocol != plan.InfiniBand || near.NeedsGRH || far.NeedsGRH,
		DestGID: farGID.Raw, SourceGID: int(nearGID.Index), TrafficClass: m.config.trafficClass, HopLimit: 64,
	}
	return nil
}

func (m *meeting) connect() error {
	l := m.link
	own := wire.Endpoint{QP: l.qp.Number, PSN: m.attr.SendPSN, Window: uint16(l.device.sizes.Window)}
	return m.take(wire.Endpoints, own.Encode(), func(body []byte) error {
		theirs, err := wire.ParseEndpoint(body)
		if err != nil {
			return err
		}
		m.attr.DestQP, m.attr.ReceivePSN = theirs.QP, theirs.PSN
		if err := l.qp.Connect(m.attr); err != nil {
			return railError{fmt.Errorf("%s: %w", l.path, err)}
		}
		m.host.Do(func() { l.granted = int(theirs.Window) })
		return nil
	})
}

// probe writes no bytes to the peer, whose adapter answers by itself. So it cannot find a switch whose
// MTU is below the ports'.
func (m *meeting) probe(ctx context.Context, patience time.Duration) (err error) {
	l := m.link
	m.host.Do(func() {
		l.stage(ibverbs.Write) // past the device's share if need be: there is a margin
		l.device.urgent = true
		l.device.post()
	})
	select {
	case err = <-l.probed:
	case <-time.After(patience):
		err = fmt.Errorf("none in %v", patience)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err != nil {
		return railError{fmt.Errorf("no answer %s: %w; see verbs_gid and verbs_devices", l.path, err)}
	}
	return nil
}

func (m *meeting) finish(ctx context.Context) error {
	var err error
	if m.dialed {
		err = m.say(wire.Ready, nil)
	}
	if err == nil {
		_, err = wire.Ready.Read(m.conn)
	}
	var fd int
	if err == nil {
		fd, err = sys.Detach(m.conn)
	}
	if err != nil {
		if m.dialed && oob.OwesGoodbye(context.Cause(ctx)) {
			_, _ = m.conn.Write(wire.Goodbye(0)) // in case the peer has attached
		}
		return err
	}
	m.host.Do(func() { err = m.attach(fd) })
	return err
}

// attach runs under the lock, and owns fd.
func (m *meeting) attach(fd int) (err error) {
	l := m.link
	l.fd = fd
	select {
	case err = <-l.probed: // a fault since
	default:
	}
	var sink btl.Sink
	if err = cmp.Or(err, m.watch(fd, l.listen)); err == nil {
		sink, err = m.host.Attach(m.line.Peer, l)
	}
	if !m.dialed {
		write(fd, wire.Ready.Encode(nil))
	}
	if err != nil {
		if oob.OwesGoodbye(err) {
			write(fd, wire.Goodbye(0))
		}
		m.abandon() // before the peer's frames can arrive
		return err
	}
	if l.sink, l.state = sink, open; m.dialed {
		l.credits, l.owed = l.granted, l.device.sizes.Window
		if !l.notify() {
			m.schedule(l)
		}
		l.device.post()
	}
	return nil
}

// abandon undoes makeLink, under the lock.
func (m *meeting) abandon() {
	if l := m.link; l.state == joining {
		l.release()
		l.destroy()
	}
}
