//go:build verbs && linux && cgo

package verbs

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/btl/verbs/internal/wire"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/oob/inet"
)

const (
	// A rail that has left its ports tries them again after pauses that double between these two.
	firstReturn, slowestReturn = 250 * time.Millisecond, 30 * time.Second
	// warningGap makes one warning of a fault that breaks many links.
	warningGap = time.Minute
)

// A rail is the series of links that have one number to one peer. The library's lock guards it.
type rail struct {
	home    uint8 // the port of its first queue pair, or wire.NoPort
	link    *link // the latest, or else
	standIn *standIn
	epoch   uint32             // of that
	doubted bool               // the library has asked for a successor to that
	cancel  context.CancelFunc // ends the attempts to return to its home ports; nil if there are none
}

// railOf returns the rail, and starts to remember it.
func (t *transport) railOf(id oob.ConnID) *rail {
	if t.peers[id.Peer] == nil {
		t.peers[id.Peer] = map[int]*rail{}
	}
	rails := t.peers[id.Peer]
	if rails[id.Rail] == nil {
		rails[id.Rail] = &rail{home: wire.NoPort}
	}
	return rails[id.Rail]
}

// terms describes a rail, which may be nil.
func (t *transport) terms(r *rail) wire.Terms {
	terms := wire.Terms{Home: wire.NoPort, StandIn: t.config.standIn != nil && t.config.standIn.IsOpen()}
	if r != nil {
		terms.Resumes, terms.Home, terms.Standing, terms.Stalled = r.resumes(), r.home, r.standing(), r.stalled()
		terms.Unanswered = r.link != nil && r.link.unanswered && r.link.port == t.ports[r.home]
	}
	return terms
}

func (r *rail) resumes() bool { return r.link != nil || r.standIn != nil }

func (r *rail) works() bool {
	return r.link != nil && r.link.state == open || r.standIn != nil && r.standIn.Works()
}

func (r *rail) stalled() bool {
	return r.link != nil && r.link.Stalled() || r.standIn != nil && r.standIn.Works() && r.standIn.Stalled()
}

func (r *rail) standing() wire.Standing {
	switch {
	case r.doubted || !r.works():
		return wire.Broken
	case r.link != nil:
		return wire.OnPort
	}
	return wire.OnStandIn
}

// cause says why the rail needs a successor.
func (r *rail) cause() error {
	if r.link != nil && r.link.err != nil {
		return r.link.err
	}
	return errors.New("its connection broke or stalled")
}

// A successor is what every link of a rail needs to be replaced. It implements btl.Resumable.
type successor struct {
	owner    *transport
	rail     *rail
	epoch    uint32
	redialer *inet.Redialer
}

func (s *successor) Rail() int { return s.redialer.Rail() }

func (s *successor) Redial(ctx context.Context) error {
	var stalled bool
	s.owner.host.Do(func() {
		if r := s.rail; r.epoch == s.epoch {
			r.doubted, stalled = true, r.stalled()
		}
	})
	return s.redialer.Redial(ctx, stalled)
}

// A standIn is another transport's link, on one of this one's rails. It implements btl.StandIn.
type standIn struct {
	inet.StandInLink
	successor
	why error
}

// Limits leaves room for a queue pair to follow.
func (s *standIn) Limits() btl.Limits {
	return btl.Limits{MaxFrame: plan.BufferSize, Eager: plan.Eager, Bandwidth: s.StandInLink.Limits().Bandwidth}
}

func (s *standIn) StandsInFor() (transport string, why error) { return name, s.why }

// noteSuccessor is called for each link of a rail but its first, before the rail forgets the last. over says where that runs.
func (h *handshake) noteSuccessor(over string) {
	if h.improving() {
		h.host.Logger.Debug("verbs has brought a link back", "peer", h.id.Peer, "over", over)
	} else {
		h.warn("volley: an RDMA link broke, and goes on without loss", "over", over, "cause", h.rail.cause())
	}
}

func (h *handshake) warn(message string, details ...any) {
	level := slog.LevelDebug
	if h.warnedAt.IsZero() || time.Since(h.warnedAt) >= warningGap {
		level, h.warnedAt = slog.LevelWarn, time.Now()
	}
	h.host.Logger.Log(h.ctx, level, message, append([]any{"peer", h.id.Peer}, details...)...)
}

func (r *rail) stopReturning() {
	if r.cancel != nil {
		r.cancel()
		r.cancel = nil
	}
}

// startReturning has the lower of the two processes try to replace s, until it has a successor or ends.
func (t *transport) startReturning(peer btl.Name, s *successor) {
	if !t.isLower(peer) || t.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(t.ctx)
	s.rail.cancel = cancel
	t.returning.Go(func() {
		defer cancel()
		for pause := firstReturn; core.Pause(ctx, pause); {
			var works, hopeful bool
			t.host.Do(func() {
				r := s.rail
				works = r.works()
				hopeful = r.link != nil && t.ports[r.home].isUp() || r.standIn != nil && slices.ContainsFunc(t.ports, (*port).isUp)
			})
			if !works {
				return
			}
			if hopeful {
				err := s.redialer.Redial(ctx, false)
				t.host.Logger.Debug("verbs has tried to bring a link back to its ports", "peer", peer, "error", err)
				pause = min(2*pause, slowestReturn)
			}
		}
	})
}
