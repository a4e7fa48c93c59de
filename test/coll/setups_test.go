// Package coll_test checks communicators and collectives on every transport, inside one process.
package coll_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A setup is one way to carry messages. A file behind a build tag can append a row in its init.
type setup struct {
	name   string
	params string // name=value, between spaces
}

var setups = []setup{
	{"shm", "btl=shm"},
	{"shm-tiny", "btl=shm shm_ring_size=2KiB eager_budget=4KiB"}, // almost every send waits for its receive
	{"tcp", "btl=tcp"},
}

func init() {
	for _, row := range fabrics.Built {
		setups = append(setups, setup{row.Name, "mtl=" + row.MTL + " " + row.Params})
	}
}

func (s setup) options() []volley.Option { return testenv.Params(s.params, volley.WithParam) }

// keepsSockets says that a library holds its connection to a peer for as long as both live.
func (s setup) keepsSockets() bool { return strings.Contains(s.params, "tcp;ofi_rxm") }

func onSetups(t *testing.T, test func(*testing.T, setup)) {
	t.Parallel()
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

type job struct {
	t         *testing.T
	ctx       context.Context
	cancel    context.CancelFunc
	processes []*volley.Process
	kill      func(rank int)
	exchange  *sandbox.Exchange // from startOn
}

func newJob(t *testing.T, n int) *job {
	j := &job{t: t, processes: make([]*volley.Process, n)}
	j.ctx, j.cancel = context.WithCancel(testenv.Watchdog(t))
	return j
}

func (s setup) start(t *testing.T, n int) *job {
	j := newJob(t, n)
	ranks := volleytest.New(t, n, s.options()...)
	for rank := range n {
		j.processes[rank] = ranks.Process(rank)
	}
	j.kill = ranks.Kill
	return j
}

// startOn has a rank for each letter of hosts, which it claims as the name of its host. Its launcher
// says nothing of failures.
func (s setup) startOn(t *testing.T, hosts string, opts ...volley.Option) *job {
	j := newJob(t, len(hosts))
	exchange := sandbox.NewExchange(len(hosts), nil)
	j.exchange, j.kill = exchange, func(rank int) { exchange.Kill(rank) }
	j.each(func(rank int) (err error) {
		own := volley.WithModex(exchange.Member(rank, hosts[rank:rank+1]))
		j.processes[rank], err = volley.Init(j.ctx, append(append(s.options(), opts...), own)...)
		if err == nil {
			t.Cleanup(func() { assert.NoError(t, j.processes[rank].Close()) })
		}
		return err
	})
	return j
}

// errors calls f for all ranks at once, and returns what each gave.
func (j *job) errors(f func(rank int) error) []error { return testenv.Together(len(j.processes), f) }

// each requires that f succeeds at all ranks. The first error ends the job's context.
func (j *job) each(f func(rank int) error) {
	j.t.Helper()
	require.NoError(j.t, testenv.AllOrNone(len(j.processes), j.cancel, f))
}

func (j *job) world(rank int) *volley.Comm { return j.processes[rank].World() }

// derive returns what f makes of each rank's World.
func (j *job) derive(f func(world *volley.Comm) (*volley.Comm, error)) []*volley.Comm {
	j.t.Helper()
	comms := make([]*volley.Comm, len(j.processes))
	j.each(func(rank int) (err error) {
		comms[rank], err = f(j.world(rank))
		return err
	})
	return comms
}

func (j *job) dup() []*volley.Comm {
	j.t.Helper()
	return j.derive(func(world *volley.Comm) (*volley.Comm, error) { return world.Dup(j.ctx) })
}

// worldRanks lists a group of one job.
func worldRanks(g volley.Group) []int {
	ranks := make([]int, g.Size())
	for i := range ranks {
		ranks[i] = g.Name(i).Rank
	}
	return ranks
}
