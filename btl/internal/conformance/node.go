package conformance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
)

// A phase is what a node's driver does next.
type phase uint8

const (
	sweeping phase = iota
	polling
	arming
	asleep
)

// A node is the library's side of one process.
type node struct {
	rig       *rig
	name      btl.Name
	transport btl.Transport
	record    []byte

	// Options, set before Open.
	secret  string
	formed  chan struct{} // if not nil, Secret waits for it
	refuses bool          // Attach fails

	// The goroutine that drives the node owns these.
	phase   phase
	closed  bool
	signals []unix.PollFd // the wake pipe, then the transport's descriptor

	wakePipe [2]*os.File // a pipe, which holds a byte while woken is set
	woken    atomic.Bool

	mu     sync.Mutex // the library's lock
	inPoll atomic.Bool
	inDo   atomic.Bool
	ends   []*end
	jobs   []btl.Job
}

var errRefused = errors.New("btltest: the host refuses the link")

// open starts another process.
func (r *rig) open(options ...func(*node)) *node {
	r.Helper()
	n := &node{rig: r, name: btl.Name{Job: r.job, Rank: len(r.nodes)}, transport: r.newTransport(), secret: "shared", closed: true}
	for _, option := range options {
		option(n)
	}
	var err error
	n.wakePipe[0], n.wakePipe[1], err = os.Pipe()
	require.NoError(r, err)
	r.nodes = append(r.nodes, n)
	n.signals = []unix.PollFd{{Fd: int32(n.wakePipe[0].Fd()), Events: unix.POLLIN}}
	n.record, err = n.transport.Open(btl.Host{
		Self: n.name, Peers: 5, Logger: slog.New(slog.DiscardHandler), Timeout: r.timeout,
		Secret: n.getSecret, Do: n.do, Wake: n.wake, Offload: n.offload, Attach: n.attach,
	})
	require.NoError(r, err, "Open")
	n.closed = false
	if d, ok := n.transport.(btl.Descriptor); ok {
		n.signals = append(n.signals, unix.PollFd{Fd: int32(d.Descriptor()), Events: unix.POLLIN})
	}
	return n
}

func (n *node) getSecret(ctx context.Context, job uint64) ([]byte, error) {
	if n.formed != nil {
		select {
		case <-n.formed:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-n.rig.ctx.Done():
			n.rig.Errorf("the transport waits for the secret of a job that has not formed")
			return nil, n.rig.ctx.Err()
		}
	}
	return fmt.Appendf(nil, "the %s secret of job %x", n.secret, job), nil
}

func (n *node) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *node) do(f func()) {
	n.locked(func() {
		n.inDo.Store(true)
		defer n.inDo.Store(false)
		f()
	})
	n.wake()
}

var wakeByte = []byte{1}

func (n *node) wake() {
	if !n.woken.Swap(true) {
		if _, err := n.wakePipe[1].Write(wakeByte); err != nil {
			n.rig.Errorf("Wake after Close: %v", err)
		}
	}
}

func (n *node) attach(peer btl.Name, link btl.Link) (btl.Sink, error) {
	assert.True(n.rig, n.inDo.Load(), "Attach was called outside Do")
	if n.refuses {
		return nil, errRefused
	}
	e := newEnd(n, peer, link)
	n.ends = append(n.ends, e)
	return e, nil
}

func (n *node) allEnds() (ends []*end) {
	n.locked(func() { ends = slices.Clone(n.ends) })
	return ends
}

func (n *node) endsTo(peer *node) []*end {
	return slices.DeleteFunc(n.allEnds(), func(e *end) bool { return e.peer != peer.name })
}

func (n *node) offload(job btl.Job) {
	assert.True(n.rig, n.inPoll.Load(), "Offload was called outside Poll")
	n.jobs = append(n.jobs, job)
}

// poll polls, and does the jobs that this leaves. Another poll comes before each finishes, as another goroutine's might.
func (n *node) poll(sweep bool) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	work := n.pollOnce(sweep)
	for due := len(n.jobs); due > 0; due-- {
		job := n.jobs[0]
		n.jobs = slices.Delete(n.jobs, 0, 1)
		n.mu.Unlock()
		job.Run()
		n.mu.Lock()
		work += 1 + n.pollOnce(false)
		job.Finish()
	}
	return work
}

func (n *node) pollOnce(sweep bool) int {
	n.inPoll.Store(true)
	defer n.inPoll.Store(false)
	return n.transport.Poll(sweep)
}

// awake reports whether the node has a step to take.
func (n *node) awake() bool {
	if n.phase == asleep && !n.closed {
		if ready, _ := unix.Poll(n.signals, 0); ready > 0 {
			n.phase = sweeping
		}
		if n.phase == sweeping && n.signals[0].Revents != 0 {
			_, _ = n.wakePipe[0].Read(make([]byte, 1))
			n.woken.Store(false)
		}
	}
	return n.phase != asleep && !n.closed
}

// step polls while that finds work, then sweeps, then arms.
func (n *node) step() {
	switch {
	case !n.awake():
	case n.phase == arming:
		n.locked(func() {
			n.phase = sweeping
			if n.transport.Arm() {
				n.phase = asleep
			}
		})
	case n.poll(n.phase == sweeping) > 0:
		n.phase = polling
	case n.phase == polling:
		n.phase = sweeping
	default:
		n.phase = arming
	}
}

// close is for a node whose links have all ended.
func (n *node) close() {
	if n.closed {
		return
	}
	if d, ok := n.transport.(btl.Descriptor); ok {
		assert.Equal(n.rig, int(n.signals[1].Fd), d.Descriptor(), "Descriptor changed")
	}
	n.closed = true
	assert.NoError(n.rig, n.transport.Close())
}

// dismantle releases what it can, even after a failed check.
func (n *node) dismantle() {
	if !n.closed {
		for _, e := range n.allEnds() {
			e.abort()
		}
		for range 100 {
			n.poll(true)
		}
		n.close()
	}
	n.wakePipe[0].Close()
	n.wakePipe[1].Close()
}
