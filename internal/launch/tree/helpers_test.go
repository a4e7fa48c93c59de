package tree

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fakeDaemon takes one order.
type fakeDaemon func(m control.Message, reply func(control.Message))

// A testTree has its routers in this process, and real connections over loopback.
type testTree struct {
	*Root
	routers []*router
	ended   sync.WaitGroup
}

// newTestTree gives each host some consecutive ranks.
func newTestTree(t testing.TB, hosts, ranksEach int, config Config, newDaemon func(HostID) fakeDaemon) *testTree {
	for host := range hosts {
		part := control.Part{Ranks: map[int]int{}}
		for i := range ranksEach {
			part.Ranks[host*ranksEach+i] = 0
		}
		config.Hosts = append(config.Hosts, Host{Part: part})
	}
	config.Agent, config.Params = []string{"false"}, []string{"VOLLEY_TCP_IF=127.0.0.1/32"}
	config.Timeout, config.Window = time.Minute, control.Window(hosts)
	root, err := NewRoot(config)
	require.NoError(t, err)
	tree := &testTree{Root: root}
	for _, m := range root.members {
		r := newRouter(newDaemon(m.Host).run, func() {})
		at, err := r.listen(root.Ticket)
		require.NoError(t, err)
		m.Contact, tree.routers = &at, append(tree.routers, r)
		tree.ended.Go(func() { _ = r.wait(func() {}) })
	}
	return tree
}

func (d fakeDaemon) run(ctx context.Context, talk agent.Talk) error {
	ours, theirs := net.Pipe()
	defer context.AfterFunc(ctx, func() { ours.Close() })()
	channel := control.Open(theirs, theirs)
	go func() {
		_ = channel.Listen(time.Minute, func(m control.Message) { d(m, channel.Send) }, func(time.Duration) {})
	}()
	return talk(bufio.NewReader(ours), ours)
}

// start returns the tree's events, which end when nothing of it is left.
func (tree *testTree) start() <-chan event {
	events := make(chan event, 64)
	go func() {
		defer close(events)
		tree.Run(func(host HostID, m control.Message) { events <- event{host, m} })
		for _, r := range tree.routers { // one that was dropped without a link would wait for a parent
			r.kill()
		}
		tree.ended.Wait()
	}()
	return events
}

// finishAll ends the tree, and waits for that.
func (tree *testTree) finishAll(events <-chan event) {
	for host := range tree.routers {
		tree.Finish(HostID(host))
	}
	for range events {
		continue
	}
}

// reset breaks the link to the parent, and loses what is on its way.
func (r *router) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hangUp != nil {
		abort(r.hangUp)
	}
}

// kill ends a router as its death would.
func (r *router) kill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end(moved, nil)
	if r.hangUp != nil {
		abort(r.hangUp)
	}
}

func abort(socket io.Closer) {
	_ = socket.(*net.TCPConn).SetLinger(0)
	socket.Close()
}
