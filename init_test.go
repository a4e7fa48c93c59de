package volley_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/modex"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func alone(t *testing.T, opts ...volley.Option) *volley.Process {
	t.Helper()
	p, err := volley.Init(testenv.Watchdog(t), opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

func initError(t *testing.T, opts ...volley.Option) error {
	t.Helper()
	p, err := volley.Init(testenv.Watchdog(t), opts...)
	require.Nil(t, p)
	require.ErrorAs(t, err, new(*volley.OpError))
	return err
}

func TestWithoutALauncherEachInitIsAJobOfOne(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	jobs := map[uint64]bool{}
	for range 2 {
		p := alone(t)
		for _, c := range []*volley.Comm{p.World(), p.Self()} {
			require.Equal(t, [2]int{0, 1}, [2]int{c.Rank(), c.Size()})
			peer, err := c.Peer(0)
			require.NoError(t, err)
			require.Equal(t, volley.Peer{Name: volley.Name{Job: peer.Name.Job}, Host: host, HostID: peer.HostID, Transports: []string{"self"}}, peer)
			jobs[peer.Name.Job] = true
			peer.Transports[0] = "the caller's own copy"
		}
	}
	require.Len(t, jobs, 2)
}

func TestContextBoundsOnlyInit(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	p, err := volley.Init(ctx)
	require.NoError(t, err)
	cancel()
	_, err = p.World().Sendrecv(testenv.Watchdog(t), 0, 0, nil, 0, 0, nil)
	require.NoError(t, errors.Join(err, p.Close()))

	_, err = volley.Init(ctx)
	require.ErrorIs(t, err, context.Canceled)
}

func TestBadParametersAreNamed(t *testing.T) {
	for _, bad := range [][2]string{
		{"btl", "pigeon"}, {"btl", "shm,^tcp"}, {"eager_budget", "1"}, {"eager_budget", "lots"},
		{"eager_budget", "99999999999999GiB"}, {"failure_timeout", "10"}, {"failure_timeout", "-1s"}, {"pml", "ob2"},
		{"shm_ring_size", "3000"}, {"shm_single_copy", "maybe"}, {"tcp_if", "10.0.0.0/99"}, {"tcp_links", "0"}, {"wait", "doze"},
	} {
		err := initError(t, volley.WithParam(bad[0], bad[1]))
		require.ErrorIs(t, err, volley.ErrInvalid, bad)
		require.ErrorContains(t, err, bad[0])
		require.ErrorContains(t, err, bad[1])
	}
}

func TestWithParamWinsOverTheEnvironment(t *testing.T) {
	t.Setenv("VOLLEY_EAGER_BUDGET", "8KiB")
	limited := func(opts ...volley.Option) bool {
		_, err := alone(t, opts...).World().TrySend(0, 0, make([]byte, 5000))
		return errors.Is(err, volley.ErrInvalid)
	}
	require.True(t, limited())
	require.False(t, limited(volley.WithParam("eager_budget", "1MiB")))
	require.True(t, limited(volley.WithParam("eager_budget", "1MiB"), volley.WithParam("eager_budget", "4KiB")), "the last one counts")

	t.Setenv("VOLLEY_WAIT", "doze")
	require.ErrorContains(t, initError(t), "doze")
	alone(t, volley.WithParam("wait", "park"))
}

func TestUnknownParameterIsAWarning(t *testing.T) {
	var log bytes.Buffer
	logger := volley.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))
	alone(t, logger)
	require.Empty(t, log.String())

	t.Setenv("VOLLEY_COLOUR", "red")
	alone(t, logger, volley.WithParam("flavour", "mint"))
	require.Regexp(t, `(?s)level=WARN .*colour.*level=WARN .*flavour`, log.String())
}

// absent is a transport whose hardware is missing.
type absent struct {
	btl.Transport
	name string
}

var errNoDevice = errors.New("no device")

func (a absent) Info() btl.Info { return btl.Info{Name: a.name} }

func (absent) Open(btl.Host) ([]byte, error) { return nil, errNoDevice }

func withAbsent(name string) volley.Option {
	return volley.WithBTL(func() btl.Transport { return absent{name: name} })
}

func TestTransportThatCannotOpenMattersOnlyIfAskedFor(t *testing.T) {
	alone(t, withAbsent("radio"))
	err := initError(t, withAbsent("radio"), volley.WithParam("btl", "tcp,radio"))
	require.ErrorIs(t, err, errNoDevice)
	require.ErrorContains(t, err, "radio")
}

func TestBadTransportNames(t *testing.T) {
	for _, name := range []string{"", "tcp", "self", "Two Words"} {
		require.ErrorIs(t, initError(t, withAbsent(name)), volley.ErrInvalid, name)
	}
}

// faulty is a launcher that fails at the fence, and records what it is told.
type faulty struct {
	modex.Modex
	fence  error
	closes int
	abort  []any
}

func newFaulty(t *testing.T, fence error) *faulty {
	m, err := modex.Detect(t.Context())
	require.NoError(t, err)
	return &faulty{Modex: m, fence: fence}
}

func (f *faulty) Fence(context.Context) error { return f.fence }

func (f *faulty) Abort(code int, reason string) { f.abort = []any{code, reason} }

func (f *faulty) Close() error {
	f.closes++
	return nil
}

func TestFailedInitClosesTheModex(t *testing.T) {
	m := newFaulty(t, errors.New("the launcher has gone"))
	require.ErrorIs(t, initError(t, volley.WithModex(m)), m.fence)
	require.Equal(t, 1, m.closes)

	m = newFaulty(t, nil)
	require.ErrorIs(t, initError(t, volley.WithModex(m), volley.WithParam("wait", "doze")), volley.ErrInvalid)
	require.Equal(t, 1, m.closes)
}

func TestAbortNeverReturns(t *testing.T) {
	m := newFaulty(t, nil)
	p := alone(t, volley.WithModex(m))
	require.Panics(t, func() { p.Abort(3, "out of luck") })
	require.Equal(t, []any{3, "out of luck"}, m.abort)
}
