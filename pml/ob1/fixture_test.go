package ob1

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/self"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/directory"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/modex"
	"github.com/volley/volley/pml/ob1/wire"
)

const testBudget = 8 << 10

// A fixture is rank 0 of three, whose peers the test plays frame by frame.
type fixture struct {
	modex.Modex // only what a layer calls
	ctx         context.Context
	layer       *Layer
	world       *Comm
	host        btl.Host
	links       [3]*fakeLink
	notices     [][]byte
	greeting    []byte // which the peers share
}

func newFixture(t testing.TB, settings ...param.Setting) *fixture {
	params, _, err := param.Resolve(append(settings, param.Setting{Name: "eager_budget", Value: "8KiB"})...)
	require.NoError(t, err)
	engine, err := progress.New(params, 1)
	require.NoError(t, err)
	s := &fixture{ctx: testenv.Watchdog(t)}
	records := directory.New(s)
	s.layer, err = Open(s.ctx, bml.New(bml.Config{
		Engine: engine, Directory: records, Logger: slog.New(slog.DiscardHandler), Timeout: time.Second,
		Loopback: self.New(), Transports: []btl.Transport{(*fakeTransport)(s)},
	}), params)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.layer.Close(testenv.Closing(testenv.Patience))) })
	s.layer.Listen(s)
	require.NoError(t, records.Form(s.ctx, params))
	s.world = s.layer.NewComm(0, records.World(), 0)
	for rank := 1; rank < len(s.links); rank++ {
		_, err := s.world.Warm(rank).Wait(s.ctx)
		require.NoError(t, err)
	}
	return s
}

func (s *fixture) Noticed(_ core.Name, notice []byte) error {
	s.notices = append(s.notices, notice)
	return nil
}

func (*fixture) Changed(core.Name, core.Fate) {}
func (*fixture) Self() core.Name              { return core.Name{} }
func (s *fixture) Size() int                  { return len(s.links) }
func (*fixture) Fence(context.Context) error  { return nil }

func (s *fixture) Put(_ context.Context, key string, value []byte) error {
	if key == "pml" {
		s.greeting = value
	}
	return nil
}

func (s *fixture) Get(_ context.Context, _ int, key string) ([]byte, error) {
	if key == "pml" {
		return s.greeting, nil
	}
	return []byte("0123456789abcdef0123456789abcdef"), nil
}

// say delivers frames from a rank, and returns what the layer has sent to it since the last time.
func (s *fixture) say(rank int, frames ...[]byte) (answers []wire.Header) {
	s.layer.Engine.Lock()
	defer s.layer.Engine.Unlock()
	p := s.links[rank]
	p.script = frames
	s.layer.Engine.Poll()
	answers, p.heard = p.heard, nil
	return answers
}

func frame(h wire.Header, payload string) []byte { return append(h.Append(nil), payload...) }

// fakeTransport is the fixture as a transport.
type fakeTransport fixture

func (*fakeTransport) Info() btl.Info { return btl.Info{Name: "fake"} }
func (*fakeTransport) Arm() bool      { return true }
func (*fakeTransport) Close() error   { return nil }

func (s *fakeTransport) Open(host btl.Host) ([]byte, error) {
	s.host = host
	return nil, nil
}

func (s *fakeTransport) Connect(_ context.Context, peer btl.Name, _ []byte) (err error) {
	s.host.Do(func() {
		p := &fakeLink{wake: s.host.Wake}
		p.sink, err = s.host.Attach(peer, p)
		if err == nil {
			s.links[peer.Rank] = p
		}
	})
	return err
}

func (s *fakeTransport) Poll(bool) (work int) {
	for _, p := range s.links {
		if p == nil || p.ended {
			continue
		}
		for ; len(p.script) > 0 && !p.ending; p.script = p.script[1:] {
			p.err = p.sink.Deliver(p.script[0])
			p.ending = p.err != nil
		}
		if p.ending {
			p.ended = true
			p.sink.Ended(p.err)
			work++
		}
	}
	return work
}

type fakeLink struct {
	sink          btl.Sink
	wake          func()
	script        [][]byte
	heard         []wire.Header
	full          func() bool // or nil
	ending, ended bool
	err           error
}

func (*fakeLink) Limits() btl.Limits { return btl.Limits{MaxFrame: btl.MinFrame, Eager: 100} }
func (p *fakeLink) Abort()           { p.Shutdown() }

func (p *fakeLink) Shutdown() {
	p.ending = true
	p.wake()
}

func (p *fakeLink) Send(header, _ []byte) bool {
	if p.ending || p.full != nil && p.full() {
		return false
	}
	var h wire.Header
	_, _ = h.Parse(header)
	p.heard = append(p.heard, h)
	return true
}
