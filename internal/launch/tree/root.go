package tree

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/secure"
)

// A Host is one that a tree is to reach.
type Host struct {
	Login string // for the agent, or the name of a Slurm node
	Part  control.Part
}

// A Config describes a tree.
type Config struct {
	Hosts      []Host
	Radix      int
	Agent      []string // nil for a Slurm step
	Image      []byte   // of volley, if it is to be copied
	Params     []string // as variables
	Timeout    time.Duration
	LoginLimit time.Duration // for a router to start a child, before the launcher does
	Window     int
	// Fetch reads the job's store. It must not block, or call the Root.
	Fetch func(key string) (value string, found bool)
}

// What a Root says of a host, besides the messages of its daemon.
type (
	// Joined says that its router has been reached. It may be repeated.
	Joined struct{}

	// Silent says for how long it has not answered. It is repeated, from a failure timeout on.
	Silent time.Duration

	// Lost says why it has failed. The launcher must then Drop it, unless it has finished.
	Lost struct{ Cause error }
)

// A Root is the launcher's end of a tree. It is safe for concurrent use, and only Run blocks.
type Root struct {
	config Config
	events *control.Queue[event]
	closed chan struct{}

	mu sync.Mutex
	*children
	top        *member // stands for the launcher
	members    []*member
	seq        uint64 // of the last order
	unfinished int
	planted    bool // the launcher has begun to attach hosts
	undialable bool // the last router that it started was out of the launcher's reach, as behind a jump host
	step       *agent.Process
	traffic    Traffic
}

// Traffic is what has passed through the launcher's own links, heartbeats aside.
type Traffic struct {
	Depth, Links      int // the most at one time
	Received, Fetches int // messages with reports, and others
	Orders            int
}

type event struct {
	host    HostID
	message control.Message
}

// A member is the Root's view of a host.
type member struct {
	node
	parent   *member
	children []*member
	former   []*member // children that have moved away
	home     *member   // the parent to go back to, which could not start it or was silent

	linked    bool          // its latest link has been made
	silent    bool          // since it last answered
	earlier   time.Duration // how long it was silent on the links before
	overAgent bool
	reset     string      // how its last link ended, if the same parent is dialling it again
	output    *agent.Tail // of the agent that the launcher ran for it

	ready, done       bool // its daemon has said so
	finished, dropped bool
	seen              uint64  // the last order that it is known to have taken
	unseen            []order // those since
	received          uint64  // its last report
	unacked           int     // the weight of its reports since the last ack
}

// NewRoot returns a tree that starts nothing until Run. It keeps what is sent before.
func NewRoot(config Config) (*Root, error) {
	path, err := os.Executable()
	r := &Root{config: config, events: control.NewQueue[event](), closed: make(chan struct{}), top: &member{}, unfinished: len(config.Hosts)}
	seed := secure.NewSeed()
	key := (&secure.Key{Seed: seed}).Fingerprint()
	r.children = newChildren(&r.mu, r, settings{
		Seed: seed, Ticket: ticket{Parent: key[:], Params: config.Params, Copied: config.Image != nil},
		Agent: config.Agent, Path: path, Timeout: config.Timeout, LoginLimit: config.LoginLimit, Window: config.Window,
		Flat: len(config.Hosts) <= config.Radix,
	}, config.Image, true)
	for i, h := range config.Hosts {
		r.members = append(r.members, &member{node: node{Host: HostID(i), Login: h.Login, Part: h.Part}})
	}
	r.traffic.Depth = arrange(r.top, r.members, config.Radix)
	return r, err
}

// arrange puts hosts below parent, and returns the depth. Each subtree has consecutive hosts, whose ranks are the likeliest
// to want each other's records.
func arrange(parent *member, hosts []*member, radix int) (depth int) {
	for left := min(radix, len(hosts)); left > 0; left-- {
		size := (len(hosts) + left - 1) / left
		child := hosts[0]
		child.parent, parent.children = parent, append(parent.children, child)
		depth = max(depth, 1+arrange(child, hosts[1:size], radix))
		hosts = hosts[size:]
	}
	return depth
}

// Run starts the routers, and passes on what comes from them. It returns when every host has been finished or dropped,
// and nothing of the tree is left.
func (r *Root) Run(emit func(HostID, control.Message)) {
	var step sync.WaitGroup
	ctx, endStep := context.WithCancelCause(context.Background())
	if r.Agent == nil {
		step.Go(func() { r.runStep(ctx) })
	} else {
		r.mu.Lock()
		r.attachTop()
		r.mu.Unlock()
	}
	go func() {
		<-r.closed
		r.running.Wait()
		endStep(agent.ErrFinished)
		step.Wait()
		r.events.Close()
	}()
	for batch := range r.events.Batches() {
		for _, e := range batch {
			emit(e.host, e.message)
		}
	}
}

// Send gives a host's daemon an order.
func (r *Root) Send(host HostID, m control.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.order(r.members[host], m)
}

// Broadcast gives every daemon an order. Each gets a Plan with its own Part, and the Files that it needs.
func (r *Root) Broadcast(m control.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	o := r.number(everyHost, m)
	for _, to := range r.members {
		if !to.dropped {
			to.unseen = append(to.unseen, o)
		}
	}
	r.route(o)
}

func (r *Root) order(to *member, m control.Message) {
	if !to.dropped {
		o := r.number(to.Host, m)
		to.unseen = append(to.unseen, o)
		r.route(o)
	}
}

func (r *Root) number(to HostID, m control.Message) order {
	r.seq++
	r.traffic.Orders++
	return order{r.seq, to, m}
}

// Finish says that a host's daemon is needed no more. Its router goes on until the tree ends.
func (r *Root) Finish(host HostID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finish(r.members[host])
}

func (r *Root) finish(m *member) {
	if m.finished {
		return
	}
	m.finished = true
	r.unfinished--
	if r.unfinished == 0 {
		r.reachStragglers()
		r.detachAll(jobEnded)
		close(r.closed)
	}
}

// Drop gives up a host's daemon. Unless its router still answers, its children get another parent.
func (r *Root) Drop(host HostID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.members[host]; m.answers() {
		m.done = true
		r.order(m, endDaemon{})
		r.finish(m)
	} else {
		r.drop(m, r.adopter(m))
	}
}

// Idle reports whether every order has been written.
func (r *Root) Idle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.links {
		if l.channel != nil && !l.channel.Idle() {
			return false
		}
	}
	return true
}

// Output returns what the launcher's agent for a host has printed, or nil.
func (r *Root) Output(host HostID) *agent.Tail {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.step != nil {
		return &r.step.Output
	}
	return r.members[host].output
}

// Traffic returns the counts so far.
func (r *Root) Traffic() Traffic {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.traffic
}

// take accepts each report that is the next from its host. After a gap, the host repeats them all.
func (r *Root) take(some reports) {
	r.traffic.Received++
	for _, next := range some {
		m := r.member(next.From)
		if m == nil || next.Seq != m.received+1 {
			continue
		}
		m.received, m.seen, m.unacked = next.Seq, next.Seen, m.unacked+weight(next.Message)
		for len(m.unseen) > 0 && m.unseen[0].Seq <= m.seen {
			m.unseen[0], m.unseen = order{}, m.unseen[1:]
		}
		if m.unacked >= ackWeight {
			m.unacked = 0
			r.order(m, ack{m.received})
		}
		r.handle(m, next.Message)
	}
}

// member returns nil unless a host is in the tree.
func (r *Root) member(host HostID) *member {
	if host < 0 || int(host) >= len(r.members) || r.members[host].dropped || r.unfinished == 0 {
		return nil
	}
	return r.members[host]
}

func (r *Root) handle(from *member, message control.Message) {
	switch m := message.(type) {
	case ack:
	case joined, silent, broken:
		r.observe(m)
	case stalled:
		r.emit(from, Silent(m))
	case daemonEnded:
		r.emit(from, Lost{errors.New(string(m))})
	case control.Ready:
		from.ready = true
		r.emit(from, m)
		r.moveHome(from)
	case control.Done:
		from.done = true
		r.emit(from, m)
	default:
		r.emit(from, m)
	}
}

func (r *Root) emit(from *member, m control.Message) { r.events.Put(event{from.Host, m}) }

func (r *Root) fetch(key string, to *outlet) {
	r.traffic.Fetches++
	text, found := r.config.Fetch(key)
	to.send(control.Value{Key: key, Text: text, Found: found})
}
