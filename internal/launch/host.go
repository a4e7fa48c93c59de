package launch

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/launch/tree"
	"github.com/volley/volley/internal/registry"
)

// A stage is how far a host has come.
type stage int

const (
	connecting stage = iota // its daemon or router has not greeted
	preparing
	ready
	finished // its daemon has said Done, or is given up
)

// A host is the launcher's view of one daemon.
type host struct {
	placement.Host
	route
	job   *launcher
	own   bool // its daemon is the launcher's own child
	input control.Input
	flow  *control.Flow

	// These belong to the launcher's loop.
	stage  stage
	exited int              // ranks
	branch *registry.Branch // nil until its ranks use the registry
}

// A route leads to a daemon.
type route interface {
	// send drops a message for a daemon that cannot get it.
	send(control.Message)
	// disconnect ends the daemon. With any cause but agent.ErrFinished, the host has failed and is not waited for.
	disconnect(cause error)
	// agentOutput may return nil.
	agentOutput() *agent.Tail
}

// An event is a message from a daemon, one of the types below, or one of a tree.Root's.
type event struct {
	job     *launcher
	from    *host // nil for a treeEnded
	message control.Message
}

// greeted is the first event of a direct route, unless that fails sooner.
type greeted struct{ channel *control.Channel }

// ended is the last event of a direct route. Nothing of its connection is left.
type ended struct{ cause error }

// treeEnded follows the events of all the hosts in a job's tree.
type treeEnded struct{}

// A direct route is the standard input and output of a daemon, or of the agent that starts it.
type direct struct {
	process *agent.Process
	cancel  context.CancelCauseFunc
	channel *control.Channel // nil while connecting
}

func (d *direct) send(m control.Message) {
	if d.channel != nil {
		d.channel.Send(m)
	}
}

func (d *direct) disconnect(cause error)   { d.cancel(cause) }
func (d *direct) agentOutput() *agent.Tail { return &d.process.Output }

// connect starts the route's process, and reports what comes from it until it ends.
func (d *direct) connect(h *host) {
	var ctx context.Context
	ctx, d.cancel = context.WithCancelCause(context.Background())
	l := h.job
	emit := func(m control.Message) { l.events <- event{l, h, m} }
	var watch func(time.Duration)
	if !h.own {
		watch = func(silence time.Duration) {
			if silence >= l.Silence {
				emit(tree.Silent(silence))
			}
		}
	}
	go func() {
		emit(ended{d.process.Run(ctx, func(from *bufio.Reader, to io.WriteCloser) error {
			channel := control.Open(from, to)
			emit(greeted{channel})
			return channel.Listen(l.Silence, emit, watch)
		})})
	}()
}

// A routed route goes through a tree.
type routed struct {
	root *tree.Root
	id   tree.HostID
}

func (r routed) send(m control.Message)   { r.root.Send(r.id, m) }
func (r routed) agentOutput() *agent.Tail { return r.root.Output(r.id) }

func (r routed) disconnect(cause error) {
	if errors.Is(cause, agent.ErrFinished) || errors.Is(cause, errNotNeeded) {
		r.root.Finish(r.id)
	} else {
		r.root.Drop(r.id)
	}
}

var errNotNeeded = errors.New("it is no longer needed")

func (h *host) reach(s stage) {
	if s > h.stage {
		h.stage, h.job.progressed = s, time.Now()
	}
}

// finish lets a host go. The launcher takes nothing more from it.
func (h *host) finish(cause error) {
	h.stage = finished
	h.disconnect(cause)
	h.flow.Close()
	h.branch.Close()
}

// failure describes the loss of a host. Its agent's output is added later, when that is complete.
func (h *host) failure(cause error) endReason {
	var what string
	switch {
	case h.own:
		what = "the job was killed because "
	case h.stage == connecting && h.job.Preload:
		what = "host " + h.Name + " failed while copying volley and starting its daemon: "
	case h.stage == connecting:
		what = "host " + h.Name + " failed while starting its daemon: "
	case h.stage == preparing:
		what = "host " + h.Name + " failed while preparing its ranks: "
	default:
		what = "host " + h.Name + " was lost while running its ranks: "
	}
	return endReason{status: control.StatusFailed, err: what + cause.Error(), host: h}
}
