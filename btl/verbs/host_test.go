//go:build verbs && linux && cgo

package verbs

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

var discard = slog.New(slog.DiscardHandler)

// An end is a process with its latest link, and the sink and Completion.
type end struct {
	*transport
	link   *link
	record []byte

	frames, placed, completed int
	last, target, key         []byte
	ended                     bool
	err                       error
}

func (e *end) Deliver(frame []byte) error {
	e.frames, e.last = e.frames+1, append(e.last[:0], frame...)
	return nil
}

func (e *end) Place(_ []byte, size int) ([]byte, error) { return e.target[:size], nil }
func (e *end) Placed()                                  { e.placed++ }
func (e *end) Complete(error)                           { e.completed++ }
func (e *end) Ended(err error)                          { e.ended, e.err = true, err }

// A pair is two processes on one port, which poll only when the test says so.
type pair struct {
	t    *testing.T
	ctx  context.Context
	mu   sync.Mutex
	port string
	a, b *end
	jobs core.Queue[btl.Job]
}

func connectPair(t *testing.T, settings string) *pair {
	p := &pair{t: t, ctx: testenv.Watchdog(t), port: rxe.Need(t)[0]}
	p.a, p.b = p.open(0, settings), p.open(1, settings)
	p.connect(p.a, p.b)
	return p
}

// connect returns the link at from's end.
func (p *pair) connect(from, to *end) *link {
	result := make(chan error, 1)
	go func() { result <- from.Connect(p.ctx, to.host.Self, to.record) }()
	p.until(func() bool { return len(result) > 0 }, from, to)
	require.NoError(p.t, <-result)
	p.until(func() bool { return to.link.credits > 0 }, from, to)
	near, far := from.link, to.link
	p.t.Cleanup(func() {
		p.do(near.Abort)
		p.until(func() bool { return near.state == ended && far.state == ended }, from, to)
	})
	return near
}

// withCosts has both ends take registering for free, or for as dear as copying so many times.
func (p *pair) withCosts(copies int) *pair {
	for _, e := range []*end{p.a, p.b} {
		e.link.device.costs = plan.NewCosts(0, time.Duration(copies)*time.Second, time.Second, btl.MaxStream)
	}
	return p
}

func (p *pair) open(rank int, settings string) *end {
	e := &end{transport: New(with(p.t, settings+" verbs_devices="+p.port), nil).(*transport), target: make([]byte, btl.MaxStream)}
	var err error
	e.record, err = e.Open(btl.Host{
		Self: btl.Name{Job: 1, Rank: rank}, Peers: 2, Logger: discard, Timeout: 10 * time.Second,
		Secret: func(context.Context, uint64) ([]byte, error) { return []byte("secret"), nil },
		Do:     p.do, Wake: func() {}, Offload: func(job btl.Job) { p.jobs.Push(job) },
		Attach: func(_ btl.Name, l btl.Link) (btl.Sink, error) {
			e.link = l.(*link)
			return e, nil
		},
	})
	require.NoError(p.t, err)
	p.t.Cleanup(func() { require.NoError(p.t, e.Close()) })
	return e
}

func (p *pair) do(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// until polls some ends, or both, until done.
func (p *pair) until(done func() bool, ends ...*end) {
	p.t.Helper()
	if ends == nil {
		ends = []*end{p.a, p.b}
	}
	for finished := false; !finished; runtime.Gosched() {
		require.NoError(p.t, p.ctx.Err())
		p.do(func() {
			for _, e := range ends {
				e.Poll(true)
			}
			for p.jobs.Len() > 0 {
				job := p.jobs.Pop()
				job.Run()
				job.Finish()
			}
			finished = done()
		})
	}
}

// stream sends payload from a to b, and returns what arrived.
func (p *pair) stream(payload []byte) []byte {
	want := p.b.placed + 1
	completed := p.a.completed + 1
	p.do(func() { require.True(p.t, p.a.link.Stream(nil, payload, p.a)) })
	p.until(func() bool { return p.b.placed == want && p.a.completed == completed })
	return p.b.target[:len(payload)]
}

// get has b read payload into dst, and returns false if a does not expose it.
func (p *pair) get(dst, payload []byte) (exposed bool) {
	var got results
	p.do(func() {
		key := p.a.link.Expose(nil, payload)
		exposed = key != nil
		if exposed {
			require.True(p.t, p.b.link.Get(dst, key, &got))
			p.a.key = key
		}
	})
	if exposed {
		p.until(func() bool { return got != nil })
		require.Equal(p.t, results{nil}, got)
		p.do(func() { p.a.link.Conceal(p.a.key) })
	}
	return exposed
}
