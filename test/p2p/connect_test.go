package p2p_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestEndpointsAreLazy(t *testing.T) {
	onJobs(t, 4, func(t *testing.T, j *job) {
		c := j.processes[0].World()
		own, err := c.Peer(0)
		require.NoError(t, err)
		for rank := 1; rank < 4; rank++ {
			peer, err := c.Peer(rank)
			require.NoError(t, err)
			require.Equal(t, volley.Name{Job: own.Name.Job, Rank: rank}, peer.Name)
			require.Equal(t, hostname(t), peer.Host)
			require.Empty(t, peer.Transports)
		}

		require.NoError(t, c.Warm(j.ctx))
		require.NoError(t, c.Warm(j.ctx, 1, 0, volley.ProcNull, 1))
		sent, err := c.TrySend(1, 0, nil)
		require.NoError(t, err)
		require.True(t, sent, "after Warm there is a connection")
		j.end(1, 0).expect(0, 0, 0)
		nothingSent(j.ends(0, 1))

		flush(j.ends(2, 0))
		for _, met := range [][2]int{{0, 1}, {1, 0}, {0, 2}, {2, 0}} {
			require.NotEmpty(t, j.transports(met[0], met[1]), "ranks %v", met)
		}
		for _, apart := range [][2]int{{1, 2}, {2, 1}, {0, 3}, {3, 0}} {
			require.Empty(t, j.transports(apart[0], apart[1]), "ranks %v", apart)
		}
	})
}

func TestRecordsAreReadLazily(t *testing.T) {
	t.Parallel()
	const ranks = 40
	b := newMockLauncher(ranks)
	j := b.start(t, func(int) []volley.Option { return nil }, nil)
	readBy := func(rank int) (read []int) {
		for other := 1; other < ranks; other++ { // rank 0 holds the job's secret
			if b.members[rank].readsOf(other) > 0 {
				read = append(read, other)
			}
		}
		return read
	}
	for rank := range ranks {
		require.Empty(t, readBy(rank), "rank %d", rank)
	}

	flush(j.ends(5, 9))
	reads := b.members[5].readsOf(9)
	for range 10 {
		flush(j.ends(5, 9))
	}
	require.Equal(t, reads, b.members[5].readsOf(9), "records are read once")
	require.Empty(t, j.transports(5, 30))
	require.Equal(t, []int{9, 30}, readBy(5))
	require.Empty(t, readBy(30))

	j.close()
	j.close()
	require.Equal(t, 1, b.members[5].closes)
}

func TestErrorsNameTheHostInALargeJob(t *testing.T) {
	a, b := startWith(t, "host_cutoff=0", "host_cutoff=0").ends(0, 1)
	flush(a, b)
	require.NoError(t, b.process.Close())
	checkOpError(t, a.recv(2, 0, 0), volley.ErrPeerClosed, 1, 2)
}

func countSockets(t require.TestingT) (count int) {
	entries, err := os.ReadDir("/dev/fd")
	require.NoError(t, err)
	for _, entry := range entries {
		var stat unix.Stat_t
		if fd, _ := strconv.Atoi(entry.Name()); unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
			count++
		}
	}
	return count
}

func TestEverybodyConnectsAtOnce(t *testing.T) {
	const ranks, goroutines = 4, 4
	sizes := []int{8, 0, 70_000, small}
	inTurn(t, remote(), func(t *testing.T, s setup) {
		before := countSockets(t)
		idle := s.start(t, ranks)
		idle.neverMet = true
		want := countSockets(t) + ranks*(ranks-1)*s.sockets
		if s.name == "ofi-tcp" { // long messages take a second endpoint: each rank's sockets again, but for the link's listener
			want += countSockets(t) - before - ranks + ranks*(ranks-1)
		}
		idle.close()

		for round := range scaled(30) {
			b, opts := newMockLauncher(ranks), s.options()
			b.members[round%ranks].lag = time.Duration(round%3) * time.Millisecond
			j := b.start(t, func(int) []volley.Option { return slices.Clone(opts) }, func(j *job, rank int) error {
				errs := make(chan error)
				for i := range ranks * goroutines {
					go func() { errs <- j.end(rank, i%ranks).sendAll(i/ranks, sizes) }()
				}
				var err error
				for i := range ranks * goroutines {
					err = errors.Join(err, j.end(rank, i%ranks).recvAll(i/ranks, sizes))
				}
				for range ranks * goroutines {
					err = errors.Join(err, <-errs)
				}
				return err
			})
			for i := range ranks * ranks {
				nothingSent(j.ends(i/ranks, i%ranks))
			}
			require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, countSockets(t)) },
				testenv.Patience/2, time.Millisecond, "spare sockets are closed")
			j.setup = s
			j.checkTransports()
			j.close()
			require.Equal(t, before, countSockets(t))
		}
	})
}

func TestUnreachableSaysWhatWasTried(t *testing.T) {
	t.Parallel()
	broken := newMockNetwork(0)
	broken.refusal = always(errors.New("refused on purpose"))
	settings := []string{"btl=tcp,mock", "btl=mock", "btl=tcp"}
	j := newMockLauncher(3).start(t, func(rank int) []volley.Option {
		return append(params(settings[rank]+" failure_timeout=20ms"), broken.option())
	}, nil)
	a := j.end(0, 1)
	err := a.send(3, 0, small)
	checkOpError(t, err, volley.ErrUnreachable, 1, 3)
	require.ErrorContains(t, err, "mock: refused on purpose")
	require.ErrorContains(t, err, "tcp: the peer does not offer it")
	refusesEverything(a, volley.ErrUnreachable)
	require.Empty(t, j.transports(0, 1))

	require.ErrorIs(t, a.Warm(j.ctx, 1, 2), volley.ErrUnreachable)
	require.Equal(t, []string{"tcp"}, j.transports(0, 2))
	flush(j.ends(0, 2))
}

func TestChoiceOfTransport(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		exclusivity int
		refusal     error
		want        []string
	}{
		"above tcp":    {btl.ExclusivityTCP + 1, nil, []string{"mock"}},
		"below tcp":    {btl.ExclusivityTCP - 1, nil, []string{"tcp"}},
		"equal to tcp": {btl.ExclusivityTCP, nil, []string{"mock", "tcp"}},
		"out of reach": {btl.ExclusivityTCP + 1, btl.ErrInapplicable, []string{"tcp"}},
	} {
		t.Run(name, func(t *testing.T) {
			added := newMockNetwork(0)
			added.exclusivity, added.refusal = c.exclusivity, always(c.refusal)
			j := newMockLauncher(2).start(t, func(int) []volley.Option { return append(params("btl=^shm"), added.option()) }, nil)
			a, b := j.ends(0, 1)
			sizes := []int{small, 8 << 20, small}
			j.all(func() error { return a.sendAll(0, sizes) }, func() error { return b.recvAll(0, sizes) })
			require.ElementsMatch(t, c.want, j.transports(0, 1))
			require.Equal(t, slices.Contains(c.want, "mock"), added.carried[0].Load() > 0)
		})
	}
}

func TestNonBlockingCallsDoNotWaitForAConnection(t *testing.T) {
	t.Parallel()
	slow := newMockNetwork(0)
	a, b := setup{transport: "mock"}.start(t, 2, slow.option()).ends(0, 1)
	slow.mu.Lock() // holds up Connect
	sends := []volley.Request{a.isend(0, 0, small), a.Issend(1, 0, payload(1, large))}
	receive := a.Irecv(1, 0, nil)
	sent, tryErr := a.TrySend(1, 0, nil)
	_, found, probeErr := a.Iprobe(1, 0)
	warmErr, sendErr := a.Warm(a.briefly(), 1), a.Send(a.briefly(), 1, 0, nil)
	flush(a.end(0, 0), a.end(0, 0))
	slow.mu.Unlock()

	require.NoError(t, errors.Join(tryErr, probeErr))
	require.False(t, sent || found)
	require.ErrorIs(t, warmErr, context.DeadlineExceeded)
	require.ErrorIs(t, sendErr, context.DeadlineExceeded)
	require.NoError(t, b.recvAll(0, bothSizes))
	require.NoError(t, b.send(0, 0, 0))
	require.NoError(t, volley.WaitAll(a.ctx, append(sends, receive)))
	nothingSent(a, b)
}
