package tree

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/sys/proc"
)

// resetLimit is how long one of the launcher's children waits for it to dial again, when their connection has failed in a
// way that does not show whether the launcher is alive.
const resetLimit = 2 * time.Second

// A router joins a host's daemon and its children to its parent.
type router struct {
	image     []byte // to copy to children, or nil
	runDaemon func(context.Context, agent.Talk) error
	// stopListening is called when no other parent can come.
	stopListening func()
	// leaveAgent is called when the router has no more use for the agent that started it.
	leaveAgent func()
	ended      chan error // why the router is ending

	mu       sync.Mutex
	self     node
	top      bool      // its parent is the launcher
	hangUp   io.Closer // of the uplink's channel
	orphaned *time.Timer
	stopped  bool // the launcher is, by SIGTSTP
	ending   bool

	// These are nil until a parent has called.
	*children
	up      *uplink
	records *recordCache

	daemon     outlet
	stopDaemon context.CancelCauseFunc
	starting   map[HostID]bool // children whose agents may still need this router's own
}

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
		case !r.top:
			r.awaitParent(limit)
		case r.Flat || errors.Is(err, io.EOF) && !overAgent: // the launcher has died
			r.end(jobEnded, nil)
		default:
			r.awaitParent(resetLimit)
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
	r.self, r.top = m.Subtree[0], m.Top
	if r.up == nil {
		r.begin(m, overAgent)
	}
	r.dropParent()
	r.up.channel, r.hangUp = channel, hangUp
	channel.SetPeerStopped(r.top && r.stopped)
	r.up.batching, r.up.batcher.hosts, r.up.batcher.ranks = r.top && len(m.Subtree) > 1, len(m.Subtree), 0
	for _, n := range m.Subtree {
		r.up.batcher.ranks += len(n.Part.Ranks)
	}
	r.resend()
	for key := range r.records.waiting {
		channel.Send(control.Fetch{Key: key})
	}
	return true
}

// begin starts the daemon and the children.
func (r *router) begin(m setup, overAgent bool) {
	r.children, r.records, r.starting = newChildren(&r.mu, r, m.Settings, r.image, false), newRecordCache(), map[HostID]bool{}
	r.up = &uplink{mu: &r.mu, self: r.self.Host, batcher: batcher{dataLimit: r.Window / 2}}
	for rest := m.Subtree[1:]; len(rest) > 0; rest = rest[1+rest[0].Descendants:] {
		r.attach(attach{Subtree: rest[:1+rest[0].Descendants]})
		r.starting[rest[0].Host] = true
	}
	var ctx context.Context
	ctx, r.stopDaemon = context.WithCancelCause(context.Background())
	r.running.Go(func() { r.keepDaemon(ctx) })
	if overAgent {
		r.leaveAgent = func() {}
	}
	r.noteStarted(r.self.Host)
	if r.Flat {
		r.stopListening()
	}
}

// noteStarted leaves the agent once every child has been tried, since their logins may use what it forwards.
func (r *router) noteStarted(child HostID) {
	delete(r.starting, child)
	if r.starting != nil && len(r.starting) == 0 {
		r.starting = nil
		r.leaveAgent()
	}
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

func (r *router) resend() {
	r.up.repeat()
	for _, l := range r.links {
		l.send(resend{})
	}
}

// handle takes a message from the parent.
func (r *router) handle(m control.Message) {
	switch m := m.(type) {
	case order:
		r.handleOrder(m)
	case control.Value:
		r.records.answer(m)
	case resend:
		r.resend()
	case farewell:
		switch m {
		case moved:
			r.awaitParent(control.DaemonLimit(r.Timeout))
		case dismissed:
			r.end(moved, nil)
		default:
			r.end(jobEnded, nil)
		}
	}
}

func (r *router) handleOrder(o order) {
	if !r.up.take(o) {
		return
	}
	if o.To != r.self.Host {
		r.route(o)
	}
	if o.To != r.self.Host && o.To != everyHost {
		return
	}
	switch m := o.Message.(type) {
	case attach:
		r.attach(m)
	case detach:
		r.detach(m)
		r.noteStarted(m.Host)
	case ack:
		r.up.acknowledged(m.Seq)
	default:
		r.command(o)
	}
}

// command gives the daemon an order.
func (r *router) command(o order) {
	switch m := o.Message.(type) {
	case control.Plan:
		m.Part = r.self.Part
		o.Message = m
	case control.File:
		if !r.self.Part.Runs(m.Program) {
			return
		}
	case control.Release:
		r.records.release(o.Seq)
		r.up.batcher.reached[entered] = 0
	case control.Signal:
		if sig := proc.SignalByName(m.Name); sig == syscall.SIGTSTP || sig == syscall.SIGCONT {
			r.stopped = sig == syscall.SIGTSTP
			r.up.channel.SetPeerStopped(r.top && r.stopped)
		}
	}
	r.daemon.send(o.Message)
}

func (r *router) take(some reports) {
	for _, one := range some {
		r.records.note(one)
	}
	r.up.forward(some)
}

func (r *router) observe(m control.Message) {
	r.up.report(m)
	switch m := m.(type) {
	case joined:
		r.noteStarted(m.Link.Host)
	case broken:
		r.noteStarted(m.Link.Host)
	}
}

func (r *router) fetch(key string, to *outlet) {
	if r.records.fetch(key, to) {
		r.up.send(control.Fetch{Key: key})
	}
}

// keepDaemon runs the daemon, and passes on what it says.
func (r *router) keepDaemon(ctx context.Context) {
	ifOpen := func(work func()) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.daemon.closed {
			work()
		}
	}
	err := r.runDaemon(ctx, func(from *bufio.Reader, to io.WriteCloser) error {
		channel := control.Open(from, to)
		r.mu.Lock()
		r.daemon.open(channel)
		r.mu.Unlock()
		return channel.Listen(r.Timeout, func(m control.Message) { ifOpen(func() { r.handleDaemon(m) }) }, func(silence time.Duration) {
			if silence >= r.Timeout {
				ifOpen(func() { r.up.report(stalled(silence)) })
			}
		})
	})
	ifOpen(func() {
		r.daemon.close()
		r.up.report(daemonEnded(err.Error()))
	})
}

func (r *router) handleDaemon(m control.Message) {
	switch m := m.(type) {
	case control.Fetch:
		r.fetch(m.Key, &r.daemon)
		return
	case control.Done:
		r.endDaemon()
	}
	r.records.note(r.up.report(m))
}

// endDaemon has the daemon kill what is left, and exit.
func (r *router) endDaemon() {
	r.daemon.close()
	r.stopDaemon(agent.ErrFinished)
}

// end ends the daemon, and says farewell to the children.
func (r *router) end(why farewell, cause error) {
	if r.ending {
		return
	}
	r.ending = true
	r.stopListening()
	if r.up != nil {
		r.endDaemon()
		r.detachAll(why)
	}
	r.ended <- cause
}

// endIfUnused ends a router that no parent has called.
func (r *router) endIfUnused() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.up == nil {
		r.end(jobEnded, nil)
	}
}

// wait returns when the router has ended, and its daemon and children too. Its parent takes the end of their connection
// for that.
func (r *router) wait(cleanUp func()) error {
	err := <-r.ended
	if r.children != nil {
		r.running.Wait()
	}
	cleanUp()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.up != nil {
		r.dropParent()
	}
	return err
}
