package bml

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/volley/volley/bml/internal/mend"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob"
)

// adjustDial has a goroutine dial for as long as the link needs a connection.
func (m *mender) adjustDial() {
	switch outage, needed := m.Outage(); {
	case !needed && m.cancel != nil:
		m.cancel()
	case !needed:
	case m.left() == core.Closed && outage.Early:
		m.PeerGone(nil)
	case m.left() == core.Failed:
		m.PeerGone(fmt.Errorf("%w, and the launcher says that it has failed", outage.Cause))
	case m.cancel == nil:
		ctx, cancel := context.WithCancel(context.Background())
		m.cancel = cancel
		m.bml.workers.Go(func() {
			defer cancel()
			m.keepDialling(ctx)
		})
	}
}

// left is what a launcher has said of the peer.
func (m *mender) left() core.Fate {
	if m.peer == nil {
		return core.Present
	}
	return m.peer.left
}

// noteLeft takes the launcher's word, which ends the links that have no connection.
func (p *Peer) noteLeft(failed bool) {
	p.left = core.Closed
	if failed {
		p.left = core.Failed
		p.Blame()
	}
	for _, m := range p.menders {
		m.adjustDial()
	}
}

// keepDialling runs without the lock.
func (m *mender) keepDialling(ctx context.Context) {
	engine := m.bml.Engine
	for {
		var latest redialer
		var pause time.Duration
		engine.Do(func() { latest, pause = m.nextAttempt(ctx) })
		if latest == nil {
			return
		}
		due := core.Pause(ctx, pause)
		m.attempts.begin() // the peer's counts too, or one that always dials first would keep an outage from running out
		if due {
			m.attempts.end(m.redial(ctx, latest))
		} else {
			m.attempts.end(nil)
		}
	}
}

func (m *mender) redial(ctx context.Context, latest redialer) error {
	b, p := m.bml, m.peer
	err := latest.Redial(ctx)
	var outage mend.Outage
	b.Engine.Do(func() {
		outage, _ = m.Outage()
		if m.latest != latest || ctx.Err() != nil { // the error says nothing about the link as it is now
			err = nil
		}
	})
	// A peer that never had the link may have closed without a goodbye. As at first contact, a launcher knows.
	if err != nil && outage.Early && p != nil && p.Name.Job == b.Directory.Self().Job && b.Directory.Call(p.Name.Rank, string(request)) {
		return oob.Mark(err, btl.ErrPassing)
	}
	return err
}

// nextAttempt returns the connection to replace, and how long to wait first. After nil the goroutine ends.
func (m *mender) nextAttempt(ctx context.Context) (latest redialer, pause time.Duration) {
	if outage, needed := m.Outage(); needed && ctx.Err() == nil {
		switch pause, verdict := m.attempts.next(outage); {
		case verdict == nil:
			return m.latest, pause
		case errors.Is(verdict, os.ErrDeadlineExceeded):
			m.GiveUp(verdict)
		default:
			m.PeerGone(verdict)
		}
	}
	m.cancel = nil
	m.adjustDial()
	return nil, 0
}

// attempts paces those to end an outage, and judges when the peer has failed. Only the goroutine that dials uses it.
type attempts struct {
	timeout, grace time.Duration // the two together are allowed
	outage         int
	retry          oob.Retry
	lastErr        error
}

func (a *attempts) begin()        { a.retry.Begin() }
func (a *attempts) end(err error) { a.lastErr = err }

// next returns the pause before another attempt, or a verdict. One of silence wraps os.ErrDeadlineExceeded.
func (a *attempts) next(outage mend.Outage) (pause time.Duration, verdict error) {
	switch {
	case outage.Number != a.outage:
		a.outage, a.retry, a.lastErr = outage.Number, oob.NewRetry(a.timeout+a.grace), nil
		return 0, nil
	case errors.Is(a.lastErr, btl.ErrGone) && !errors.Is(a.lastErr, btl.ErrPassing):
		return 0, fmt.Errorf("%w, and then %w", outage.Cause, a.lastErr)
	case !a.retry.Over(a.lastErr):
		return a.retry.Pause(), nil
	case a.lastErr != nil:
		verdict = fmt.Errorf("%w, and no new connection was made in %v (failure_timeout): %w", outage.Cause, a.timeout, a.lastErr)
	case errors.Is(outage.Cause, mend.ErrStalled):
		verdict = fmt.Errorf("%w for over %v (failure_timeout); since it still takes new connections, check the MTU along the path", outage.Cause, a.timeout)
	default:
		verdict = fmt.Errorf("%w, and no new connection has carried anything for %v (failure_timeout)", outage.Cause, a.timeout)
	}
	return 0, oob.Mark(verdict, os.ErrDeadlineExceeded)
}
