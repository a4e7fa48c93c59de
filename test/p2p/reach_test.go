package p2p_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/tcp"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/internal/testing/testenv"
)

// An outage is a mock network that refuses to connect until it is over.
type outage struct {
	*mockNetwork
	over     atomic.Bool
	attempts chan struct{}
}

var errNoRoute = errors.New("no route")

func newOutage(cause error) *outage {
	o := &outage{mockNetwork: newMockNetwork(0), attempts: make(chan struct{})}
	o.refusal = func(from, _ int) error {
		if o.over.Load() {
			return nil
		}
		select {
		case o.attempts <- struct{}{}:
		default:
		}
		return fmt.Errorf("%w from rank %d", cause, from)
	}
	return o
}

// endAfter lets some more attempts fail first.
func (o *outage) endAfter(attempts int) {
	for range attempts {
		<-o.attempts
	}
	o.over.Store(true)
}

func (c *mockNetwork) start(t *testing.T, n int, settings string) *job {
	return setup{transport: "mock"}.start(t, n, append(params("btl=mock "+settings), c.option())...)
}

func TestFirstContactRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"ft=off", "ft=on"} {
		o := newOutage(errNoRoute)
		go o.endAfter(10)
		j := o.start(t, 3, settings)
		flush(j.ends(0, 1))
		require.Zero(t, j.end(0, 1).Failed().Size())
	}
}

func TestAPassingFaultIsNoReasonForASlowerTransport(t *testing.T) {
	t.Parallel()
	for _, cause := range []error{btl.ErrPassing, syscall.EMFILE} {
		o := newOutage(cause)
		go o.endAfter(5)
		flush(o.start(t, 2, "btl=mock,tcp").ends(0, 1))
	}
}

func TestOutOfReachIsNotRememberedAndSaysWhatBothEndsTried(t *testing.T) {
	t.Parallel()
	o := newOutage(errNoRoute)
	j := o.start(t, 2, "failure_timeout=200ms")
	a, b := j.ends(0, 1)
	err := a.send(1, 0, small)
	checkOpError(t, err, volley.ErrUnreachable, 1, 1)
	require.ErrorContains(t, err, `mock: no route from rank 0; and from its end: "mock: no route from rank 1"`)
	require.Zero(t, a.Failed().Size())

	pending := a.Irecv(1, 2, nil)
	for err = nil; !strings.Contains(fmt.Sprint(err), "no route from rank 0"); { // a deadline says so too
		_, err = pending.Wait(j.briefly())
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}

	o.endAfter(0)
	nothingSent(a, b)
	require.NoError(t, testenv.AllOrNone(2, j.cancel, func(rank int) error {
		_, err := j.processes[rank].World().Agree(j.ctx, 1)
		return err
	}))
}

func TestEitherEndMaySpeakFirstWhereOnlyOneCanDial(t *testing.T) {
	t.Parallel()
	for barred := range 2 {
		network := newMockNetwork(0)
		network.refusal = func(from, _ int) error { return map[int]error{barred: errNoRoute}[from] }
		a, b := network.start(t, 2, "").ends(0, 1)
		require.NoError(t, a.send(1, 0, small))
		b.expect(1, 0, small)
	}
}

func TestAnySourceWaitsForMembersThatAreOutOfReach(t *testing.T) {
	t.Parallel()
	o := newOutage(errNoRoute)
	j := o.start(t, 3, "failure_timeout=1ms")
	require.NoError(t, j.processes[1].Close())
	r := j.end(0, 2).Irecv(volley.AnySource, 1, make([]byte, small))
	o.endAfter(10) // which takes several timeouts
	j.stillPending(r)
	require.NoError(t, j.end(2, 0).send(1, 0, small))
	require.Equal(t, 2, j.wait(r).Source)

	require.NoError(t, j.processes[2].Close())
	_, err := j.end(0, 2).Recv(j.ctx, volley.AnySource, 1, nil)
	require.ErrorIs(t, err, volley.ErrPeerClosed)
	require.Zero(t, j.end(0, 2).Failed().Size())
}

func TestWithoutALaunchersWordARankThatLeftEarlyIsOnlyUnreachable(t *testing.T) {
	t.Parallel()
	j := startWith(t, "", "")
	require.NoError(t, j.processes[1].Close())
	a := j.end(0, 1)
	refusesEverything(a, volley.ErrUnreachable)
	_, err := a.Recv(j.ctx, volley.AnySource, 1, nil)
	require.ErrorIs(t, err, volley.ErrUnreachable)
	require.Zero(t, a.Failed().Size())
}

func TestASlowStartFailsNobody(t *testing.T) {
	t.Parallel()
	const timeout = 500 * time.Millisecond
	slow := newMockNetwork(0)
	slow.refusal = func(int, int) error {
		time.Sleep(2 * timeout)
		return nil
	}
	for name, options := range map[string][]volley.Option{
		"a slow transport": append(params("btl=mock"), slow.option()),
		"a late fence":     nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			launcher := newMockLauncher(3)
			if options == nil {
				launcher.members[1].lag = 2 * timeout
			}
			launcher.start(t, func(int) []volley.Option {
				return append(params("ft=on failure_timeout="+timeout.String()), options...)
			}, func(j *job, rank int) error {
				_, err := j.processes[rank].World().Agree(j.ctx, 1)
				return err
			})
		})
	}
}

// A transcript is a log that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *transcript) option() volley.Option {
	return volley.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

func (l *transcript) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func TestFallingBackIsWarnedOfOnce(t *testing.T) {
	t.Parallel()
	broken, logs := newMockNetwork(0), make([]transcript, 3)
	broken.refusal = always(errNoRoute)
	j := newMockLauncher(3).start(t, func(rank int) []volley.Option {
		return append(params("btl=mock,tcp"), broken.option(), logs[rank].option())
	}, nil)
	require.NoError(t, j.end(0, 1).Warm(j.ctx, 1, 2))
	require.Equal(t, 1, logs[0].count("WARN"))
	require.Equal(t, 1, logs[0].count(`from=mock to=tcp reason="no route"`))
}

func TestATransportThatCannotOpenIsNamedAtBothEnds(t *testing.T) {
	t.Parallel()
	hardened, logs := newMockNetwork(0), make([]transcript, 2)
	hardened.unopened = func(rank int) error { return map[int]error{1: syscall.EPERM}[rank] }
	j := newMockLauncher(2).start(t, func(rank int) []volley.Option {
		return append(params([]string{"btl=mock", "btl=^shm"}[rank]), hardened.option(), logs[rank].option())
	}, nil)
	require.Equal(t, 1, logs[1].count(syscall.EPERM.Error()))
	for rank := range 2 {
		err := j.end(rank, 1-rank).send(1, 0, small)
		require.ErrorIs(t, err, volley.ErrUnreachable)
		require.ErrorContains(t, err, syscall.EPERM.Error())
	}
}

func TestARevocationOutlastsAnOutageOrCloseSaysSo(t *testing.T) {
	t.Parallel()
	o := newOutage(errNoRoute)
	j := o.start(t, 2, "failure_timeout=1ms")
	j.end(0, 1).Revoke()
	o.endAfter(20) // which takes several timeouts
	j.fails(j.end(1, 1).Irecv(1, 0, nil), volley.ErrRevoked)

	o = newOutage(errNoRoute)
	exchange := sandbox.NewExchange(2, nil)
	errs := testenv.Together(2, func(rank int) error {
		p, err := volley.Init(j.ctx, append(params("btl=mock failure_timeout=50ms"), o.option(), volley.WithModex(exchange.Member(rank, "")))...)
		if err != nil {
			return err
		}
		if rank == 1 {
			t.Cleanup(func() { assert.NoError(t, p.Close()) })
			return nil
		}
		p.World().Revoke()
		return p.Close()
	})
	require.ErrorIs(t, errs[0], volley.ErrUnreachable)
	require.ErrorContains(t, errs[0], "a revocation has not reached rank 1")
}

func TestARegistryThatWasOutOfReachIsFoundAgain(t *testing.T) {
	t.Parallel()
	for _, cause := range []error{errNoRoute, errors.Join(btl.ErrGone, btl.ErrPassing)} {
		o := newOutage(cause)
		j := newMockLauncher(2).start(t, func(int) []volley.Option { return append(params("btl=mock failure_timeout=20ms"), o.option()) }, nil)
		require.NoError(t, j.processes[0].Registry().Publish(j.ctx, "key", "value"))
		_, err := j.processes[1].Registry().Lookup(j.ctx, "key")
		require.ErrorIs(t, err, volley.ErrUnreachable)
		o.endAfter(0)
		value, err := j.processes[1].Registry().Lookup(j.ctx, "key")
		require.NoError(t, err)
		require.Equal(t, "value", value)
	}
}

// The last rank's parent is rank 1. Once that has been missed, the dials to the ranks after it wait for each other here.
func TestAnAgreementDialsTheRanksOfALostHostTogether(t *testing.T) {
	t.Parallel()
	const n = 6
	network, dialled := newMockNetwork(0), make([]atomic.Bool, n)
	ctx := testenv.Watchdog(t)
	network.refusal = func(_, to int) error {
		dialled[to].Store(true)
		for rank := 2; to > 1 && rank < n-1 && ctx.Err() == nil; {
			if dialled[rank].Load() {
				rank++
			}
			runtime.Gosched()
		}
		return errNoRoute
	}
	j := newMockLauncher(n).start(t, func(int) []volley.Option { return append(params("btl=mock failure_timeout=50ms"), network.option()) }, nil)
	_, err := j.end(n-1, 0).Agree(j.ctx, 1)
	require.ErrorIs(t, err, volley.ErrProcFailed)
	require.NoError(t, ctx.Err())
}

// A gated transport dials only once its gate is open.
type gated struct {
	btl.Transport
	open *atomic.Bool
}

func (g gated) Info() btl.Info { return btl.Info{Name: "gated"} }

func (g gated) Descriptor() int { return g.Transport.(btl.Descriptor).Descriptor() }

func (g gated) Connect(ctx context.Context, peer btl.Name, record []byte) error {
	if !g.open.Load() {
		return errNoRoute
	}
	return g.Transport.Connect(ctx, peer, record)
}

func TestARankThatHasGivenUpOnAnotherDoesNotTellItThatItHasClosed(t *testing.T) {
	t.Parallel()
	var open atomic.Bool
	j := newMockLauncher(2).start(t, func(int) []volley.Option {
		return append(params("btl=gated failure_timeout=20ms"), volley.WithBTL(func() btl.Transport {
			return gated{tcp.New(param.Values{}), &open}
		}))
	}, nil)
	_, err := j.end(0, 1).Agree(j.ctx, 1)
	require.ErrorIs(t, err, volley.ErrProcFailed)
	open.Store(true)
	require.ErrorIs(t, j.end(1, 0).recv(0, 0, 0), volley.ErrProcFailed)
}
