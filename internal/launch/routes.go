package launch

import (
	"fmt"
	"os"
	"slices"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/launch/tree"
	"github.com/volley/volley/internal/param"
)

// routes is how a launcher reaches its daemons.
type routes struct {
	direct    []*host
	routed    []*host    // by their tree.HostID
	root      *tree.Root // nil if there are none of those
	connected int        // direct routes and trees that have not ended
}

// chooseRoutes gives each host a route. Other hosts get a tree if there are more of them than the radix, or if a Slurm
// step is to start them, since its tasks have no input and output of their own.
func (l *launcher) chooseRoutes() error {
	others := slices.DeleteFunc(slices.Clone(l.hosts), func(h *host) bool { return h.own })
	l.multiHost = len(others) > 0
	if l.multiHost && (l.usesStep() || len(others) > placement.Radix.Get(l.planner.params)) {
		if err := l.plantTree(others); err != nil {
			return err
		}
	}
	for _, h := range l.hosts {
		if h.route == nil {
			if err := l.routeDirectly(h); err != nil {
				return err
			}
		}
		h.flow = control.NewFlow(l.planner.window, h.send)
	}
	return nil
}

func (l *launcher) routeDirectly(h *host) (err error) {
	d := &direct{}
	h.route, l.direct = d, append(l.direct, h)
	if h.own {
		d.process, err = agent.Local()
		if h.input == control.HandedInput {
			d.process.Cmd.ExtraFiles = []*os.File{l.Stdin.(*os.File)}
		}
		return err
	}
	self, err := os.Executable()
	d.process = agent.Login(l.agent(), h.Login(), agent.Binary{Path: self, Image: l.planner.self}, daemon.ReaperFlag)
	d.process.Patience = l.Silence
	return err
}

func (l *launcher) plantTree(hosts []*host) (err error) {
	params := l.planner.params
	config := tree.Config{
		Radix: placement.Radix.Get(params), Agent: l.agent(), Image: l.planner.self, Params: params.Environ(),
		Timeout: l.Silence, LoginLimit: l.launchTimeout() / 3, Window: l.planner.window, Fetch: l.exchange.Fetch,
	}
	for _, h := range hosts {
		config.Hosts = append(config.Hosts, tree.Host{Login: h.Login(), Part: l.planner.part(h.Host, h.input)})
	}
	l.routed = hosts
	l.root, err = tree.NewRoot(config)
	for i, h := range hosts {
		h.route = routed{l.root, tree.HostID(i)}
	}
	return err
}

// connect starts the job's daemons.
func (l *launcher) connect() {
	l.connected = len(l.direct)
	for _, h := range l.direct {
		h.route.(*direct).connect(h)
	}
	if l.root == nil {
		return
	}
	l.connected++
	for _, order := range l.planner.orders(false, control.Part{}, func(int) bool { return true }) {
		l.root.Broadcast(order)
	}
	go func() {
		l.root.Run(func(id tree.HostID, m control.Message) { l.events <- event{l, l.routed[id], m} })
		l.events <- event{job: l, message: treeEnded{}}
	}()
}

func (l *launcher) broadcast(m control.Message) {
	for _, h := range l.direct {
		h.send(m)
	}
	if l.root != nil {
		l.root.Broadcast(m)
	}
}

// hasUnsent reports whether some order has yet to be written.
func (l *launcher) hasUnsent() bool {
	return l.root != nil && !l.root.Idle() || slices.ContainsFunc(l.direct, func(h *host) bool {
		channel := h.route.(*direct).channel
		return channel != nil && !channel.Idle()
	})
}

// logTree says what the tree has cost the launcher, if the parameter verbose is on.
func (l *launcher) logTree() {
	if verbose, _ := param.Bool(l.planner.params.Text("verbose")); verbose {
		t := l.root.Traffic()
		l.output.say(fmt.Sprintf("a tree of %d hosts%s had depth %d; the launcher had up to %d links, and took %d messages and %d fetches for %d orders",
			len(l.routed), l.ofJob(), t.Depth, t.Links, t.Received, t.Fetches, t.Orders))
	}
}
