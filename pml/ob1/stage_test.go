package ob1

import (
	"context"
	"encoding/binary"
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

// A stage is rank 0 of three, whose peers the test plays frame by frame.
type stage struct {
	modex.Modex // only what a layer calls
	ctx         context.Context
	layer       *Layer
	world       *Comm
	host        btl.Host
	puppets     [3]*puppet
	notices     [][]byte
}

func newStage(t testing.TB) *stage {
	params, _, err := param.Resolve(param.Setting{Name: "eager_budget", Value: "8KiB"})
	require.NoError(t, err)
	engine, err := progress.New(params)
	require.NoError(t, err)
	s := &stage{ctx: testenv.Watchdog(t)}
	records := directory.New(s)
	s.layer, err = Open(s.ctx, bml.Config{
		Engine: engine, Directory: records, Logger: slog.New(slog.DiscardHandler), Timeout: time.Second,
		Loopback: self.New(), Transports: []btl.Transport{(*puppetry)(s)},
	}, params)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.layer.Close()) })
	s.layer.Listen(s)
	require.NoError(t, records.Form(s.ctx, params))
	s.world = s.layer.NewComm(0, records.World(), 0)
	for rank := 1; rank < len(s.puppets); rank++ {
		_, err := s.world.Warm(rank).Wait(s.ctx)
		require.NoError(t, err)
	}
	return s
}

func (s *stage) Noticed(_ core.Name, notice []byte) error {
	s.notices = append(s.notices, notice)
	return nil
}

func (*stage) Changed(core.Name, core.Fate)              {}
func (*stage) Self() core.Name                           { return core.Name{} }
func (s *stage) Size() int                               { return len(s.puppets) }
func (*stage) Put(context.Context, string, []byte) error { return nil }
func (*stage) Fence(context.Context) error               { return nil }

func (*stage) Get(_ context.Context, _ int, key string) ([]byte, error) {
	if key == "pml" {
		return binary.LittleEndian.AppendUint32(nil, testBudget), nil
	}
	return []byte("0123456789abcdef0123456789abcdef"), nil
}

// say delivers frames from a rank, and returns what the layer has sent to it since the last time.
func (s *stage) say(rank int, frames ...[]byte) (answers []wire.Header) {
	s.layer.engine.Lock()
	defer s.layer.engine.Unlock()
	p := s.puppets[rank]
	p.script = frames
	s.layer.engine.Poll()
	answers, p.heard = p.heard, nil
	return answers
}

func frame(h wire.Header, payload string) []byte { return append(h.Append(nil), payload...) }

// puppetry is the stage as a transport.
type puppetry stage

func (*puppetry) Info() btl.Info { return btl.Info{Name: "puppet"} }
func (*puppetry) Arm() bool      { return true }
func (*puppetry) Close() error   { return nil }

func (s *puppetry) Open(host btl.Host) ([]byte, error) {
	s.host = host
	return nil, nil
}

func (s *puppetry) Connect(_ context.Context, peer btl.Name, _ []byte) (err error) {
	s.host.Do(func() {
		p := &puppet{wake: s.host.Wake}
		if p.sink, err = s.host.Attach(peer, p); err == nil {
			s.puppets[peer.Rank] = p
		}
	})
	return err
}

func (s *puppetry) Poll(bool) (work int) {
	for _, p := range s.puppets {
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

type puppet struct {
	sink          btl.Sink
	wake          func()
	script        [][]byte
	heard         []wire.Header
	full          bool
	ending, ended bool
	err           error
}

func (*puppet) Limits() btl.Limits { return btl.Limits{MaxFrame: btl.MinFrame, Eager: 100} }
func (p *puppet) Abort()           { p.Shutdown() }

func (p *puppet) Shutdown() {
	p.ending = true
	p.wake()
}

func (p *puppet) Send(header, _ []byte) bool {
	if p.ending || p.full {
		return false
	}
	h, _, _ := wire.Parse(header)
	p.heard = append(p.heard, h)
	return true
}
