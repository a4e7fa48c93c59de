//go:build verbs && linux && cgo

package verbs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/cgo/ibverbs"
)

// A pathError is a reason why a path has no link. Both ends have one at the same step, and can go on to another path.
type pathError struct{ error }

func (e pathError) Unwrap() error { return e.error }

func isPathError(err error) bool {
	_, is := errors.AsType[pathError](err)
	return is
}

// errTooLong says that a path answers, but not to packets of its MTU.
var errTooLong = errors.New("short packets get through, but long ones do not")

func explainNoPath(ours, theirs []plan.Port) error {
	return fmt.Errorf("no two ports are up and share a protocol, an address family and a partition: %v and %v", ours, theirs)
}

// findPath leaves a link that works in h.link, or none after an error.
func (h *handshake) findPath(ctx context.Context) error {
	lower, higher := &h.ours, &h.theirs
	if !h.isLower(h.id.Peer) {
		lower, higher = higher, lower
	}
	isHome := func(p plan.Path) bool { return p.Lower.Port == int(lower.Home) && p.Higher.Port == int(higher.Home) }
	paths, err := h.choosePaths(plan.Between(lower.Ports, higher.Ports), isHome)
	var failures []string
	for _, p := range paths {
		near, far := p.Lower, p.Higher
		if lower != &h.ours {
			near, far = far, near
		}
		h.away = lower.Home != wire.NoPort && higher.Home != wire.NoPort && !isHome(p)
		err = h.tryPath(ctx, near, far, h.theirs.Ports)
		if !isPathError(err) {
			return err
		}
		failures = append(failures, err.Error())
		h.host.Do(func() { h.ports[near.Port].suspectUntil = time.Now().Add(suspicionTime) })
	}
	if failures != nil {
		err = errors.New(strings.Join(failures, "; "))
	}
	return pathError{err}
}

// choosePaths returns the paths to try, or why there is none.
func (h *handshake) choosePaths(all plan.Paths, isHome func(plan.Path) bool) (plan.Paths, error) {
	ours, theirs, home := h.ours.Terms, h.theirs.Terms, slices.IndexFunc(all, isHome)
	switch resumes, standIn := ours.Resumes || theirs.Resumes, ours.StandIn && theirs.StandIn; {
	case all == nil:
		return nil, explainNoPath(h.ours.Ports, h.theirs.Ports)
	case !resumes && h.id.Rail > 0:
		if rails := all.Rails(); h.id.Rail < len(rails) && rails[h.id.Rail].Suspects == 0 {
			return rails[h.id.Rail:][:1], nil
		}
		return nil, fmt.Errorf("no port is left for rail %d", h.id.Rail)
	case h.improving() && ours.Standing == wire.OnPort:
		if home >= 0 {
			return all[home:][:1], nil
		}
		return nil, errors.New("one of its first ports is down")
	case standIn && !h.improving() && (ours.Stalled || theirs.Stalled): // there may be no time to wait for paths
		return nil, errors.New("the peer's host fell silent")
	case standIn && home >= 0 && (ours.Unanswered || theirs.Unanswered): // do not wait for that path again just now
		return all.Tries(home)[1:], errors.New("the peer's adapter does not answer")
	}
	return all.Tries(max(home, 0)), nil
}

// tryPath lowers the MTU until packets get through, since a switch may take less than both ports.
func (s *setup) tryPath(ctx context.Context, near, far plan.End, farPorts []plan.Port) error {
	nearPort, farPort := &s.snapshot[near.Port], &farPorts[far.Port]
	path := fmt.Sprintf("from %s at %v to %s at %v", nearPort.Name, near.GID, farPort.Name, far.GID)
	timeout, _ := s.ackTimeout()
	attr := ibverbs.QPAttr{
		Port: nearPort.number, PKeyIndex: nearPort.pkeyIndex, MTU: min(nearPort.MTU, farPort.MTU),
		Timeout: timeout, Retries: plan.Retries, RNRTimer: plan.RNRTimer, RNRRetries: plan.RNRRetries,
		DestLID: farPort.LID, ServiceLevel: s.config.serviceLevel,
		Global:  near.GID.Protocol != plan.InfiniBand || nearPort.NeedsGRH || farPort.NeedsGRH,
		DestGID: far.GID.Raw, SourceGID: int(near.GID.Index), TrafficClass: nearPort.trafficClass, HopLimit: 64,
	}
	for portsMTU := attr.MTU; ; attr.MTU /= 2 {
		l := &link{poller: &s.poller, port: s.ports[near.Port], path: path, bandwidth: min(nearPort.Bandwidth, farPort.Bandwidth)}
		err := s.try(ctx, l, attr)
		if err == nil && attr.MTU < portsMTU {
			s.mtuWarning.Do(func() {
				s.host.Logger.Warn("volley: an RDMA path takes shorter packets than its ports; verbs_mtu saves the time to find that out", "path", path, "MTU", attr.MTU)
			})
		}
		if err != nil {
			s.abandon(err)
		}
		if !errors.Is(err, errTooLong) || attr.MTU == plan.MinMTU {
			return err
		}
	}
}

// try makes l's queue pair, connects it and probes its path.
func (s *setup) try(ctx context.Context, l *link, attr ibverbs.QPAttr) error {
	onPath := func(err error) error {
		if err == nil {
			return nil
		}
		return fmt.Errorf("%s: %w", l.path, err)
	}
	own, failure := s.makeQP(l)
	body, err := s.step(wire.Endpoints, own.Encode(), onPath(failure))
	if err != nil {
		return err
	}
	theirs, err := wire.ParseEndpoint(body)
	if err != nil {
		return err
	}
	if _, err := s.step(wire.Connected, nil, onPath(s.connect(attr, own, theirs))); err != nil {
		return err
	}

	// The peer's adapter answers both probes by itself. The second brings a full packet from there, and the peer's takes one to it.
	var tooLong []byte
	failure = s.probe(ctx, ibverbs.Write, 0, theirs)
	if failure == nil {
		failure = s.probe(ctx, ibverbs.Read, attr.MTU, theirs)
		s.host.Do(func() {
			if l.unanswered { // any other fault has nothing to do with the length
				tooLong, failure = []byte(errTooLong.Error()), nil
			}
		})
	}
	if failure != nil {
		failure = fmt.Errorf("no answer %s: %w; see verbs_gid and verbs_devices", l.path, failure)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	body, err = s.step(wire.Probed, tooLong, failure)
	if err == nil && len(tooLong)+len(body) > 0 {
		return pathError{onPath(errTooLong)}
	}
	return err
}

func (s *setup) makeQP(l *link) (own wire.Endpoint, err error) {
	newQP := l.port.device.newJobQP
	if s.foreign {
		newQP = l.port.device.newForeignQP
	}
	d, qp, err := newQP()
	if err != nil {
		return own, err
	}
	l.qp = qp
	l.device, l.probed, l.fd, l.in.link, s.link = d, make(chan error, 1), -1, l, l
	s.host.Do(func() {
		d.links[l.qp.Number], err = l, d.failure
		d.live++
		if d.isChild() {
			err = d.enlist(l)
		}
	})
	return wire.Endpoint{
		QP: l.qp.Number, PSN: rand.Uint32N(1 << 24), Window: uint16(d.sizes.Window), Reads: uint8(min(max(d.attr.MaxReadsIn, 1), math.MaxUint8)),
		ProbeAddress: d.probed.address, ProbeKey: d.probed.RemoteKey,
	}, err
}

func (s *setup) connect(attr ibverbs.QPAttr, own, theirs wire.Endpoint) error {
	l := s.link
	attr.SendPSN, attr.DestQP, attr.ReceivePSN, attr.Atomics = own.PSN, theirs.QP, theirs.PSN, l.device.attr.Atomics
	attr.ReadsIn, attr.ReadsOut = int(own.Reads), min(int(theirs.Reads), max(l.device.attr.MaxReadsOut, 1))
	if err := l.qp.Connect(attr); err != nil {
		return err
	}
	s.host.Do(func() { l.granted, l.mostReads = int(theirs.Window), attr.ReadsOut })
	return l.fillReceiveQueue()
}

// probe makes one request, past the device's limit if need be: there is a margin.
func (s *setup) probe(ctx context.Context, opcode ibverbs.Opcode, length int, theirs wire.Endpoint) error {
	l := s.link
	s.host.Do(func() {
		d, w := l.device, l.stage(opcode, length)
		w.Local, w.LocalKey, w.Remote, w.RemoteKey, d.urgent = d.probed.address, d.probed.LocalKey, theirs.ProbeAddress, theirs.ProbeKey, true
		d.post()
	})
	_, allTries := s.ackTimeout()
	// An adapter's timer may run four times as long as it was told to.
	limit := 4*allTries + time.Second
	select {
	case err := <-l.probed:
		return err
	case <-time.After(limit):
		s.host.Do(func() { l.unanswered = true })
		return fmt.Errorf("none in %v", limit)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
