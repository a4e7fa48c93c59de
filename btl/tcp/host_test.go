package tcp

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/testing/testenv"
)

// A recorder is a sink that records what arrives, and a Completion that counts.
type recorder struct {
	link      *link
	countOnly bool
	items     [][]byte // frames, and the payloads of streams
	placing   []byte
	arrived   int
	completed int
	ended     bool
	err       error
}

func (s *recorder) Deliver(frame []byte) error {
	s.arrived++
	if !s.countOnly {
		s.items = append(s.items, slices.Clone(frame))
	}
	return nil
}

func (s *recorder) Place(_ []byte, size int) ([]byte, error) {
	s.placing = slices.Grow(s.placing[:0], size)[:size]
	return s.placing, nil
}

func (s *recorder) Placed()         { _ = s.Deliver(s.placing) }
func (s *recorder) Ended(err error) { s.ended, s.err = true, err }
func (s *recorder) Complete(error)  { s.completed++ }

// A process is a transport with the least host that will do.
type process struct {
	*transport
	tb     testing.TB
	ctx    context.Context
	record []byte

	mu        sync.Mutex
	recorders map[btl.Name][]*recorder
}

func start(tb testing.TB, self btl.Name, params param.Values) *process {
	return startWithTimeout(tb, self, params, 5*time.Second)
}

func startWithTimeout(tb testing.TB, self btl.Name, params param.Values, timeout time.Duration) *process {
	p := &process{transport: New(params).(*transport), tb: tb, ctx: testenv.Watchdog(tb), recorders: map[btl.Name][]*recorder{}}
	var err error
	p.record, err = p.Open(btl.Host{
		Self:    self,
		Logger:  slog.New(slog.NewTextHandler(failOnWrite{tb}, &slog.HandlerOptions{Level: slog.LevelInfo})),
		Timeout: timeout,
		Secret:  func(context.Context, uint64) ([]byte, error) { return []byte("secret"), nil },
		Do:      p.do,
		Wake:    func() {},
		Attach: func(peer btl.Name, l btl.Link) (btl.Sink, error) {
			if remote, ok := l.(remoteLink); ok {
				l = remote.link
			}
			s := &recorder{link: l.(*link)}
			p.recorders[peer] = append(p.recorders[peer], s)
			return s, nil
		},
	})
	require.NoError(tb, err)
	tb.Cleanup(p.crash)
	return p
}

type failOnWrite struct{ testing.TB }

func (w failOnWrite) Write(id []byte) (int, error) {
	w.Errorf("logged above Debug: %s", id)
	return len(id), nil
}

// testJob is random, as real jobs are. A port that one run of the tests has closed may be taken by another.
var testJob = rand.Uint64()

func rankOf(rank int) btl.Name { return btl.Name{Job: testJob, Rank: rank} }

func (p *process) do(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// crash closes the sockets as the kernel would.
func (p *process) crash() {
	if p.Descriptor() >= 0 {
		p.connector.Close()
		p.do(func() {
			for _, l := range p.links {
				l.close(errAborted)
			}
		})
		require.NoError(p.tb, p.Close())
	}
}

// until polls until done, which it calls with the lock.
func (p *process) until(done func() bool) {
	for finished := false; !finished; runtime.Gosched() {
		p.do(func() {
			finished = done()
			if !finished {
				p.Poll(true)
			}
		})
		if p.ctx.Err() != nil {
			p.tb.Error("still waiting")
			runtime.Goexit()
		}
	}
}

// dial returns both ends of the first link.
func (p *process) dial(peer *process) (near, far *recorder) {
	require.NoError(p.tb, p.Connect(p.ctx, peer.host.Self, peer.record))
	p.do(func() { near = p.recorders[peer.host.Self][0] })
	peer.until(func() bool { return peer.recorders[p.host.Self] != nil })
	peer.do(func() { far = peer.recorders[p.host.Self][0] })
	return near, far
}

func startPair(tb testing.TB) (a, b *process) {
	return start(tb, rankOf(0), param.Values{}), start(tb, rankOf(1), param.Values{})
}
