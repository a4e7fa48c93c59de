package ob1

import (
	"cmp"
	"errors"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

// Fail breaks with a peer for good, unless it has closed, and returns its fate. If the peer is this
// process, it breaks with all, and every operation fails with cause.
func (l *Layer) Fail(name core.Name, cause error) core.Fate {
	l.engine.Lock()
	defer l.engine.Unlock()
	p := l.peer(name)
	switch {
	case l.closed != nil:
	case name == l.directory.Self():
		l.bml.Seal(btl.ErrGone)
		l.failPending(cause)
		l.abortLinks()
	default:
		l.bml.Fail(p.Peer, cause)
		l.engine.Poll() // delivers what has arrived
		p.declared = true
		p.judge()
	}
	l.engine.Expedite()
	return p.fate
}

// Blame counts a peer among the failures, unless it has closed, and leaves its links alone.
func (l *Layer) Blame(name core.Name) {
	l.engine.Lock()
	defer l.engine.Unlock()
	l.Report(name)
}

// Failures returns the peers that have failed. The list only grows, and must not be changed.
func (l *Layer) Failures() []core.Name {
	l.engine.Lock()
	defer l.engine.Unlock()
	return slices.Clip(l.failures)
}

// Acknowledge keeps the first count failures from ending receives from any source.
func (c *Comm) Acknowledge(count int) {
	c.layer.engine.Lock()
	defer c.layer.engine.Unlock()
	c.acknowledged = max(c.acknowledged, count)
	c.findFailure()
}

func (c *Comm) findFailure() {
	c.failed = nil
	rest := c.layer.failures[c.acknowledged:]
	if i := slices.IndexFunc(rest, c.group.Has); i >= 0 {
		c.failed = c.layer.peers[rest[i]]
	}
}

// judge acts on a change in the peer's fate.
func (p *peer) judge() {
	if p.updateFate() {
		p.layer.forget(p)
	}
}

// updateFate reports whether it has added to the failures.
func (p *peer) updateFate() (failed bool) {
	l, old := p.layer, p.fate
	switch {
	case l.closed != nil:
	case p.Failure != nil && (len(p.Links) == 0 || p.declared): // its other links may hold messages
		p.fate = core.Failed
	case errors.Is(p.Ended, core.ErrPeerClosed):
		p.fate = core.Closed
	case p.blamed:
		p.fate = core.Blamed
	case p.Ended != nil:
		p.fate = core.Vanished
	case p.Unroutable != nil:
		p.fate = core.Unreachable
	default:
		p.fate = core.Present
	}
	if p.fate == old {
		return false
	}
	l.listener.Changed(p.Name, p.fate)
	if failed = old != core.Blamed && (p.fate == core.Blamed || p.fate == core.Failed); failed {
		l.failures = append(l.failures, p.Name)
	}
	return failed
}

// reported is called when an operation is about to fail with ErrProcFailed. From then on a peer that
// vanished has to count as failed, so that the caller can acknowledge it.
func (p *peer) reported() {
	if p.fate == core.Vanished {
		p.blamed = true
		p.updateFate()
		go p.layer.engine.Do(func() { p.layer.forget(p) }) // the caller may be going through a queue
	}
}

// failure is the error of a receive from any source that p's failure ends.
func (p *peer) failure() error {
	if errors.Is(p.Ended, core.ErrProcFailed) {
		return p.Ended
	}
	return cmp.Or(p.Failure, core.ErrProcFailed)
}

// Attend keeps progress prompt until done is called, for a caller that waits for notices.
func (l *Layer) Attend() (done func()) {
	l.engine.Lock()
	defer l.engine.Unlock()
	l.engine.Watch()
	return func() {
		l.engine.Lock()
		defer l.engine.Unlock()
		l.engine.Unwatch()
	}
}
