package tree

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
)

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
	if !r.up.take(o) || r.isMovedBy(o) {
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
	case resize:
		r.up.batcher.resize = m
		r.up.flush()
	case endDaemon:
		r.endDaemon(errGivenUp)
	case ack:
		r.up.acknowledged(m.Seq)
	default:
		r.command(o)
	}
}

// isMovedBy reports whether an order attaches this router's own host somewhere. A backlog has such an order if the new parent
// was once below it. To route that would send the whole subtree's orders the old way to that parent.
func (r *router) isMovedBy(o order) bool {
	m, _ := o.Message.(attach)
	return slices.ContainsFunc(m.Subtree, func(n node) bool { return n.Host == r.self.Host })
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

// end ends the daemon, and says farewell to the children.
func (r *router) end(why farewell, cause error) {
	if r.ending {
		return
	}
	r.ending = true
	r.stopListening()
	if r.up != nil {
		r.endDaemon(errGivenUp)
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
