// Package p2p_test checks the point-to-point contract on every transport, inside one process.
package p2p_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/testenv"
)

// A setup is one way to carry messages. The whole suite runs on each, so a new transport needs
// only a row, which a file behind a build tag can append in its init.
type setup struct {
	name      string
	transport string // as Comm.Peer names it
	params    string // name=value, between spaces
	sockets   int    // at each end of a connection

	// extra gives one job's further options. A transport that it adds may allocate.
	extra func() []volley.Option
}

var setups = []setup{
	{name: "self", transport: "self"},
	{name: "shm", transport: "shm", sockets: 1},
	{name: "shm-two-copies", transport: "shm", params: "shm_single_copy=off", sockets: 1},
	{name: "shm-tiny", transport: "shm", params: "shm_ring_size=2KiB eager_budget=4KiB", sockets: 1},
	{name: "shm-park", transport: "shm", params: "wait=park", sockets: 1},
	{name: "tcp", transport: "tcp", params: "tcp_if=127.0.0.1/32,::1/128", sockets: 1},
	{name: "tcp-two-links", transport: "tcp", params: "tcp_links=2", sockets: 2},
	{name: "tcp-park", transport: "tcp", params: "wait=park", sockets: 1},
	{name: "mock-resets", transport: "mock", extra: func() []volley.Option { return withResets(23) }},
	{name: "mock", transport: "mock", extra: func() []volley.Option {
		return []volley.Option{newMockNetwork(0, 200*time.Microsecond).option()}
	}},
}

func init() {
	for _, row := range fabrics.Built {
		sockets := 1 // the link's
		if strings.HasSuffix(row.Name, "-tcp") {
			sockets++
		}
		setups = append(setups, setup{name: row.Name, transport: row.MTL, params: "btl=shm mtl=" + row.MTL + " " + row.Params, sockets: sockets})
	}
}

func (s setup) options() []volley.Option {
	opts := params("btl=" + s.transport + " " + s.params)
	if s.extra != nil {
		opts = append(opts, s.extra()...)
	}
	return opts
}

func params(settings string) []volley.Option { return testenv.Params(settings, volley.WithParam) }

// budget is the set-up's eager_budget.
func (s setup) budget() int {
	if strings.Contains(s.params, "eager_budget=4KiB") {
		return 4 << 10
	}
	return 4 << 20
}

// remote returns the set-ups that join different ranks.
func remote() []setup {
	return slices.DeleteFunc(slices.Clone(setups), func(s setup) bool { return s.transport == "self" })
}

// inTurn is for tests that measure or change the whole process.
func inTurn(t *testing.T, rows []setup, test func(*testing.T, setup)) {
	for _, s := range rows {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}

func inParallel(t *testing.T, rows []setup, test func(*testing.T, setup)) {
	t.Parallel()
	inTurn(t, rows, func(t *testing.T, s setup) {
		t.Parallel()
		test(t, s)
	})
}

// onPairs gives test two ends that have not met. Under self they are one rank.
func onPairs(t *testing.T, test func(t *testing.T, a, b end)) {
	inParallel(t, setups, func(t *testing.T, s setup) {
		a, b := s.pair(t)
		test(t, a, b)
	})
}

// onJobs gives test a job of n ranks that have not met.
func onJobs(t *testing.T, n int, test func(t *testing.T, j *job)) {
	inParallel(t, remote(), func(t *testing.T, s setup) { test(t, s.start(t, n)) })
}

// Every set-up sends small before its receive is posted, and none does so with large.
const small, large = 100, 300_000

var bothSizes = []int{small, large}

// scaled cuts a count of repetitions down. Only the long run without the race detector makes them all.
func scaled(count int) int {
	switch {
	case testing.Short():
		return max(count/50, 2)
	case race.Enabled:
		return max(count/25, 2)
	case !testenv.Long():
		return max(count/10, 2)
	}
	return count
}
