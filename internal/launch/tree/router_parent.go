package tree

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
)

// agentEndLimit is how long one of the launcher's children waits when the agent that was its link has ended. The launcher has
// most likely died, and otherwise it moves the router's children at once.
const agentEndLimit = 2 * time.Second

// serveParent takes orders from a connection, until that ends or another takes its place.
func (r *router) serveParent(from io.Reader, to io.Writer, hangUp io.Closer, overAgent bool) {
	channel := control.Open(from, nopCloser{to})
	first, _ := channel.Receive()
	m, isSetup := first.(setup)
	if !isSetup || !r.adopt(m, channel, hangUp, overAgent) {
		channel.Close()
		hangUp.Close()
		return
	}
	ifCurrent := func(work func()) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.up.channel == channel && !r.ending {
			work()
		}
	}
	limit := control.DaemonLimit(m.Settings.Timeout)
	err := channel.Listen(m.Settings.Timeout, func(m control.Message) { ifCurrent(func() { r.handle(m) }) }, func(silence time.Duration) {
		if silence >= limit {
			ifCurrent(func() { r.end(jobEnded, fmt.Errorf("its parent was silent for %v", limit)) })
		}
	})
	ifCurrent(func() {
		switch {
		case r.up.top && overAgent:
			r.awaitParent(agentEndLimit)
		case r.up.top && (r.Flat || errors.Is(err, io.EOF)): // only the launcher's death closes its socket without a farewell
			r.end(jobEnded, nil)
		case r.stopped && !r.up.top: // nobody can call until the launcher goes on
			r.awaitParent(daemon.PlanTimeout)
		default:
			r.awaitParent(limit)
		}
	})
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// adopt makes a caller the parent, unless a later one has called.
func (r *router) adopt(m setup, channel *control.Channel, hangUp io.Closer, overAgent bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ending || r.up != nil && m.Subtree[0].Epoch <= r.self.Epoch {
		return false
	}
	r.self = m.Subtree[0]
	if r.up == nil {
		r.begin(m, overAgent)
	}
	r.dropParent()
	r.up.channel, r.hangUp = channel, hangUp
	channel.SetPeerStopped(r.stopped)
	r.up.top = m.Top
	r.resend()
	for key := range r.records.waiting {
		channel.Send(control.Fetch{Key: key})
	}
	return true
}

func (r *router) dropParent() {
	if r.up.channel != nil {
		r.up.channel.Close()
		r.hangUp.Close()
		r.up.channel = nil
	}
	if r.orphaned != nil {
		r.orphaned.Stop()
		r.orphaned = nil
	}
}

// awaitParent drops the parent, and ends the router if no other calls in time.
func (r *router) awaitParent(limit time.Duration) {
	r.dropParent()
	epoch := r.self.Epoch
	r.orphaned = time.AfterFunc(limit, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.self.Epoch == epoch {
			r.end(jobEnded, fmt.Errorf("no parent called for %v", limit))
		}
	})
}
