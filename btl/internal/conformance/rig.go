package conformance

import (
	"context"
	"math/rand/v2"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/testing/testenv"
)

// A rig is the job in which one check runs.
type rig struct {
	testing.TB
	ctx          context.Context
	newTransport func() btl.Transport
	loopback     bool
	timeout      time.Duration
	job          uint64
	nodes        []*node
	calls        sync.WaitGroup // of Connect

	// ledger guards what both ends of a link look at. It also shows the race detector the order
	// that sockets and shared memory hide from it.
	ledger sync.Mutex
	ends   []*end
}

func newRig(t testing.TB, newTransport func() btl.Transport, loopback bool, timeout time.Duration) *rig {
	watchLeaks(t)
	ctx, cancel := context.WithTimeout(testenv.Watchdog(t), timeout)
	r := &rig{TB: t, ctx: ctx, newTransport: newTransport, loopback: loopback, timeout: timeout, job: rand.Uint64()}
	// At the timeout itself, whatever hangs has been let go.
	stacks := make(chan string, 1)
	nearTimeout := time.AfterFunc(timeout*9/10, func() {
		var text strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&text, 2) // a Builder takes everything
		stacks <- text.String()
	})
	t.Cleanup(func() {
		if !nearTimeout.Stop() && t.Failed() {
			t.Log("shortly before the timeout:\n", <-stacks)
		}
		cancel()
		r.calls.Wait()
		for _, n := range r.nodes {
			n.dismantle()
		}
	})
	return r
}

// until drives nodes as the library would, or all that are open if none is given, until done. It
// calls done between any two steps of a node, so that is the place to retry what was refused.
func (r *rig) until(what string, done func() bool, nodes ...*node) {
	r.Helper()
	if !r.drive(done, nodes...) {
		if !r.Failed() {
			r.Errorf("still waiting after %v for %s", r.timeout, what)
		}
		r.FailNow()
	}
}

// drive is until for any goroutine: it reports whether done came true.
func (r *rig) drive(done func() bool, nodes ...*node) bool {
	if nodes == nil {
		nodes = r.nodes
	}
	for !done() {
		if r.ctx.Err() != nil || r.Failed() {
			return false
		}
		nodes := slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.closed })
		if !slices.ContainsFunc(nodes, (*node).awake) {
			sleep(nodes)
		}
		for _, n := range nodes {
			n.step()
		}
	}
	return true
}

// sleep waits for a node to be woken. It also returns now and then, which wakes nobody, so that
// the caller can look at other things.
func sleep(nodes []*node) {
	var fds []unix.PollFd
	for _, n := range nodes {
		fds = append(fds, n.signals...)
	}
	_, _ = unix.Poll(fds, 1)
}

// settle drives nodes until they have all gone to sleep.
func (r *rig) settle(nodes ...*node) {
	r.Helper()
	r.until("the transport to go to sleep", func() bool { return !slices.ContainsFunc(nodes, (*node).awake) }, nodes...)
}

// dial starts a Connect. The function that it returns drives the job until that has returned.
func (r *rig) dial(ctx context.Context, from *node, to btl.Name, record []byte) (wait func() error) {
	result := make(chan error, 1)
	r.calls.Go(func() { result <- from.transport.Connect(ctx, to, record) })
	return func() error {
		r.Helper()
		r.until("Connect to return", func() bool { return len(result) > 0 })
		return <-result
	}
}

// connect returns once both nodes have attached the same number of links to each other.
func (r *rig) connect(a, b *node) {
	r.Helper()
	require.NoError(r, r.dial(r.ctx, a, b.name, b.record)())
	require.NotEmpty(r, a.endsTo(b), "Connect returned nil, but attached nothing")
	r.until("the peer to attach every link", func() bool { return len(b.endsTo(a)) == len(a.endsTo(b)) })
}

// couple returns two nodes whose links have carried nothing. For a loop-back they are the same.
func (r *rig) couple() (a, b *node) {
	r.Helper()
	a = r.open()
	b = a
	if !r.loopback {
		b = r.open()
	}
	r.connect(a, b)
	return a, b
}

// introduce finds out which end is the other end of which, by sending a frame from each.
func (r *rig) introduce(a, b *node) {
	r.Helper()
	for _, e := range slices.Concat(a.endsTo(b), b.endsTo(a)) {
		if e.sentCount() == 0 {
			r.until("room for a first frame", func() bool { return e.sendFrame(e.introduction(), 0) })
		}
	}
	r.until("a first frame on every link", func() bool {
		return !slices.ContainsFunc(slices.Concat(a.endsTo(b), b.endsTo(a)), func(e *end) bool { return e.far == nil })
	})
	for _, e := range a.endsTo(b) {
		require.Same(r, e, e.far.far, "a link must be the same channel in both directions")
		require.Equal(r, e.limits.MaxFrame, e.far.limits.MaxFrame, "MaxFrame at the two ends")
	}
}

// link returns both ends of one link between two new nodes.
func (r *rig) link() (near, far *end) {
	r.Helper()
	a, b := r.couple()
	r.introduce(a, b)
	near = a.endsTo(b)[0]
	return near, near.far
}

func (r *rig) awaitEnded(ends ...*end) {
	r.Helper()
	r.until("Ended", func() bool { return !slices.ContainsFunc(ends, func(e *end) bool { return !e.ended }) })
}

// finish shuts down what a check has left, and tries the links once they have ended.
func (r *rig) finish() {
	r.Helper()
	var ends []*end
	for _, n := range r.nodes {
		ends = append(ends, n.allEnds()...)
	}
	for _, e := range ends {
		require.NoError(r, e.unexpectedError(), "a link broke")
		e.shutdown()
	}
	r.awaitEnded(ends...)
	for _, e := range ends {
		require.NoError(r, e.unexpectedError(), "a link broke during Shutdown")
		if !e.node.closed {
			e.checkDead()
		}
	}
	r.settle(r.nodes...)
	for _, n := range r.nodes {
		n.close()
	}
}
