package coll_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/modex"
)

// startApart starts a job whose ports stay on loopback.
func (s setup) startApart(t *testing.T, n int) *job {
	s.params += " tcp_if=127.0.0.1/32"
	return s.start(t, n)
}

func (j *job) openPort(rank int) *volley.Port {
	port, err := j.processes[rank].OpenPort()
	require.NoError(j.t, err)
	return port
}

// and returns the processes of several jobs as one list.
func (j *job) and(others ...*job) *job {
	all := *j
	for _, other := range others {
		all.processes = slices.Concat(all.processes, other.processes)
	}
	return &all
}

// connect joins a client's World to that of j, whose last rank has the port. The result is by rank in both.
func (j *job) connect(port *volley.Port, client *job) []*volley.Comm {
	j.t.Helper()
	both, n := j.and(client), len(j.processes)
	comms := make([]*volley.Comm, len(both.processes))
	both.each(func(i int) (err error) {
		if i < n {
			comms[i], err = both.world(i).Accept(j.ctx, n-1, port)
		} else {
			comms[i], err = both.world(i).Connect(j.ctx, 0, port.Address()+"\r\n")
		}
		return err
	})
	return comms
}

// exchangeWithAll has every member swap a long message with every remote one.
func exchangeWithAll(ctx context.Context, c *volley.Comm) error {
	var reqs []volley.Request
	for rank := range c.RemoteGroup().Size() {
		reqs = append(reqs, c.Isend(rank, c.Rank(), make([]byte, 140_000)), c.Irecv(rank, rank, make([]byte, 140_000)))
	}
	return volley.WaitAll(ctx, reqs)
}

func TestJobsConnectAndMerge(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		server, client := s.startApart(t, 3), s.startApart(t, 2)
		comms, both := server.connect(server.openPort(2), client), server.and(client)
		assert.True(t, comms[0].RemoteGroup().Equal(client.world(0).Group()))
		assert.True(t, comms[4].RemoteGroup().Equal(server.world(0).Group()))
		both.each(func(i int) error {
			merged, err := comms[i].Merge(both.ctx, i >= 3)
			if err != nil {
				return err
			}
			assert.Equal(t, i, merged.Rank())
			return errors.Join(exchangeWithAll(both.ctx, comms[i]), runRandom(both.ctx, merged, 1, 1, 10))
		})
		peer, err := comms[0].Peer(1)
		require.NoError(t, err)
		home, _ := server.world(0).Peer(1)
		assert.Equal(t, volley.Peer{Name: client.world(0).Group().Name(1), Host: home.Host, HostID: home.HostID, Transports: home.Transports, Devices: home.Devices}, peer)
	})
}

// A meets B, and A meets C. B and C have never heard of each other until CreateInter.
func TestJobsThatNeverMetAreIntroduced(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		a, b, c := s.startApart(t, 2), s.startApart(t, 2), s.startApart(t, 3)
		port, all := a.openPort(1), a.and(b, c)
		ab, ac := a.connect(port, b), a.connect(port, c)
		all.each(func(i int) (err error) {
			var side, bridge *volley.Comm
			switch {
			case i >= 4:
				side, bridge = all.world(i), ac[i-2]
			case i < 2:
				bridge = ac[i]
				fallthrough
			default:
				side, err = ab[i].Merge(all.ctx, i >= 2)
				if err != nil {
					return err
				}
			}
			inter, err := side.CreateInter(all.ctx, 0, bridge, 0, 5)
			if err != nil {
				return err
			}
			merged, err := inter.Merge(all.ctx, i >= 4)
			if err != nil {
				return err
			}
			assert.Equal(t, i, merged.Rank())
			return errors.Join(exchangeWithAll(all.ctx, inter), runRandom(all.ctx, merged, 2, 1, 10))
		})
	})
}

func TestAnAcceptThatMetNobodyHasNoEffect(t *testing.T) {
	t.Parallel()
	server, client := setups[0].startApart(t, 6), setups[0].startApart(t, 1)
	port := server.openPort(5)
	for quitter := range 7 { // the last time, all of them
		errs := server.errors(func(rank int) error {
			ctx := server.ctx
			if rank == quitter || quitter == 6 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, 5*time.Millisecond)
				defer cancel()
			}
			_, err := server.world(rank).Accept(ctx, 5, port)
			return err
		})
		server.allFailed(errs, -1, "accept", volley.ErrAbandoned, context.DeadlineExceeded)
		require.ErrorIs(t, errors.Join(errs...), context.DeadlineExceeded)
	}
	server.each(func(rank int) error { return server.world(rank).Barrier(server.ctx) })
	server.connect(port, client)
}

// Its deadlines fall at every stage of meetings, with callers that have given up and with one that waits.
func TestAServerCanPollWithDeadlines(t *testing.T) {
	t.Parallel()
	server, client := setups[0].startApart(t, 3), setups[0].startApart(t, 1)
	port, connected := server.openPort(0), make(chan error)
	for round := range 10 * rounds(3) {
		go func() {
			for range 5 {
				c, err := client.processes[0].Self().Dup(client.ctx)
				assert.NoError(t, err)
				brief, cancel := context.WithTimeout(client.ctx, time.Millisecond)
				_, _ = c.Connect(brief, 0, port.Address())
				cancel()
			}
			_, err := client.world(0).Connect(client.ctx, 0, port.Address())
			connected <- err
		}()
		for waiting, polls := true, 0; waiting; polls++ {
			time.Sleep(time.Millisecond)
			errs := server.errors(func(rank int) error {
				brief, cancel := context.WithTimeout(server.ctx, time.Duration((round+polls+rank)%20*(1+polls/20))*100*time.Microsecond)
				defer cancel()
				_, err := server.world(rank).Accept(brief, 0, port)
				return err
			})
			require.True(t, errors.Join(errs...) == nil || !slices.Contains(errs, nil), "%v", errs)
			server.each(func(rank int) error { return server.world(rank).Barrier(server.ctx) })
			select {
			case err := <-connected:
				require.NoError(t, err)
				waiting = false
			default:
			}
		}
	}
}

func TestUsingAnOldCommunicatorDoesNotSpoilANewMeeting(t *testing.T) {
	t.Parallel()
	const n = 6
	server, client := setups[2].startApart(t, n), setups[2].startApart(t, 1)
	port, both := server.openPort(n-1), server.and(client)
	for round := range 15 * rounds(4) {
		old, own := server.connect(port, client), server.dup()
		server.each(func(rank int) error { return errors.Join(old[rank].Free(), own[rank].Disconnect(server.ctx)) })
		for rank := range n {
			time.AfterFunc(time.Duration(round%15*100+rank*150)*time.Microsecond, func() { old[n].Isend(rank, 0, nil) })
		}
		comms := server.connect(port, client)
		require.NoError(t, old[n].Free())
		both.each(func(i int) error {
			return errors.Join(exchangeWithAll(both.ctx, comms[i]), comms[i].Disconnect(both.ctx))
		})
	}
}

// An enforcer is a launcher that speaks for the deaths in its own job.
type enforcer struct{ modex.Modex }

func (enforcer) ReportFailure(context.Context, volley.Name, string) error { return nil }

func TestEveryRankOfAJobThatDiesIsFound(t *testing.T) {
	t.Parallel()
	s, server := setup{params: "btl=shm ft=on tcp_if=127.0.0.1/32"}, newJob(t, 1)
	p, err := volley.Init(server.ctx, append(s.options(), volley.WithModex(enforcer{sandbox.NewExchange(1, nil).Member(0, "")}))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Close()) })
	server.processes[0] = p
	client := setups[0].silent(t, 12)
	comms := server.connect(server.openPort(0), client)
	client.each(func(rank int) error { client.kill(rank); return nil })
	require.NoError(t, server.awaitFailures(comms[0], 12))
}

func TestAcceptEndsWithItsPortOrAMember(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		event func(j *job, port *volley.Port, comms []*volley.Comm)
		cause error
	}{
		"port":   {func(_ *job, port *volley.Port, _ []*volley.Comm) { _ = port.Close() }, volley.ErrClosed},
		"crash":  {func(j *job, _ *volley.Port, _ []*volley.Comm) { j.kill(1) }, volley.ErrProcFailed},
		"free":   {func(_ *job, _ *volley.Port, comms []*volley.Comm) { _ = comms[1].Free() }, volley.ErrAbandoned},
		"revoke": {func(_ *job, _ *volley.Port, comms []*volley.Comm) { comms[3].Revoke() }, volley.ErrRevoked},
	} {
		j := setups[0].silent(t, 7, volley.WithParam("tcp_if", "127.0.0.1/32"))
		port, comms := j.openPort(1), j.dup()
		time.AfterFunc(20*time.Millisecond, func() { c.event(j, port, comms) })
		j.allFailed(j.errors(func(rank int) error {
			_, err := comms[rank].Accept(j.ctx, 1, port)
			return err
		}), 1, name, c.cause, volley.ErrAbandoned)
	}
}

func TestBadAddressesDoNoHarm(t *testing.T) {
	t.Parallel()
	server, client := setups[0].startApart(t, 1), setups[0].startApart(t, 3)
	port, stale := server.openPort(0), server.openPort(0)
	require.NoError(t, stale.Close())
	wrongSecret := []byte(port.Address())
	wrongSecret[30] = 'A'
	if string(wrongSecret) == port.Address() {
		wrongSecret[30] = 'B'
	}
	for address, cause := range map[string]error{
		stale.Address(): volley.ErrUnreachable, string(wrongSecret): volley.ErrUnreachable,
		"": volley.ErrInvalid, port.Address()[:70]: volley.ErrInvalid, strings.Repeat(port.Address(), 1000): volley.ErrInvalid,
	} {
		errs := client.errors(func(rank int) error {
			_, err := client.world(rank).Connect(client.ctx, 1, address)
			return err
		})
		client.allFailed(errs, -1, "connect", cause)
		assert.NotContains(t, errors.Join(errs...).Error(), port.Address()[40:60])
	}
	_, err := server.world(0).Accept(server.ctx, 0, nil)
	require.ErrorIs(t, err, volley.ErrInvalid)
	_, err = server.world(0).Accept(server.ctx, 1, port)
	require.ErrorIs(t, err, volley.ErrInvalid)
	server.connect(port, client)
}

func TestCallersThatDieOnTheWayArePassedOver(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		server := s.startApart(t, 3)
		port, accepted := server.openPort(2), make(chan int)
		go func() {
			defer close(accepted)
			server.errors(func(rank int) error {
				for {
					c, err := server.world(rank).Accept(server.ctx, 2, port)
					if err != nil {
						assert.ErrorIs(t, err, volley.ErrClosed)
						return nil
					} else if rank == 0 {
						accepted <- c.RemoteGroup().Size()
					}
				}
			})
		}()
		go func() {
			for round := range 10 * rounds(3) {
				client := s.startApart(t, 2)
				time.AfterFunc(time.Duration(round)*100*time.Microsecond, func() { client.kill(round % 2) })
				client.errors(func(rank int) error {
					_, err := client.world(rank).Connect(client.ctx, 0, port.Address())
					return err
				})
			}
			_, err := s.startApart(t, 1).world(0).Connect(server.ctx, 0, port.Address())
			assert.NoError(t, errors.Join(err, port.Close()))
		}()
		last := 0
		for last = range accepted {
			continue
		}
		assert.Equal(t, 1, last)
	})
}

func TestDisconnectWaitsForTrafficAndKeepsWhatIsHeld(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		server, client := s.startApart(t, 1), s.startApart(t, 1)
		comms, both := server.connect(server.openPort(0), client), server.and(client)
		both.each(func(i int) error {
			kept, err := comms[i].Dup(both.ctx)
			if err != nil {
				return err
			}
			buf := make([]byte, 1<<20)
			var r volley.Request
			if i == 0 {
				r = comms[i].Isend(0, 0, buf)
			} else {
				time.Sleep(20 * time.Millisecond)
				r = comms[i].Irecv(0, 0, buf)
			}
			if err := comms[i].Disconnect(both.ctx); err != nil {
				return err
			}
			_, done, err := r.Test()
			assert.True(t, done)
			assert.ErrorIs(t, comms[i].Send(both.ctx, 0, 0, nil), volley.ErrClosed)
			assert.ErrorIs(t, both.world(i).Disconnect(both.ctx), volley.ErrInvalid)
			return errors.Join(err, exchangeWithAll(both.ctx, kept), kept.Disconnect(both.ctx))
		})
		failures := make(chan volley.Name, 1)
		server.processes[0].OnFailure(func(name volley.Name) { failures <- name })
		client.kill(0)
		time.Sleep(50 * time.Millisecond)
		assert.Empty(t, failures)
	})
}

func TestConnectingAgainAndAgainHoldsNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	held := func() [3]int {
		descriptors, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		mappings, err := os.ReadFile("/proc/self/maps")
		require.NoError(t, err)
		return [3]int{len(descriptors), strings.Count(string(mappings), "memfd:"), runtime.NumGoroutine()}
	}
	for _, s := range setups {
		for _, ft := range []string{"off", "on"} {
			t.Run(fmt.Sprint(s.name, "-ft-", ft), func(t *testing.T) {
				s := setup{params: s.params + " ft=" + ft}
				server, client := s.startApart(t, 2), s.startApart(t, 2)
				port, both := server.openPort(1), server.and(client)
				both.each(func(i int) error { return both.world(i).Barrier(both.ctx) })
				before, heap := held(), 0
				for round := range 15 * rounds(3) {
					comms := server.connect(port, client)
					both.each(func(i int) error {
						return errors.Join(exchangeWithAll(both.ctx, comms[i]), comms[i].Disconnect(both.ctx))
					})
					if round == 0 && s.keepsSockets() {
						before[0] = held()[0]
					}
					if round == 4 {
						heap = liveHeap()
					}
				}
				for now := held(); now[0] > before[0] || now[1] > before[1] || now[2] > before[2]; now = held() {
					require.NoError(t, both.ctx.Err(), "descriptors, mappings and goroutines went from %v to %v", before, now)
					time.Sleep(time.Millisecond)
				}
				assert.Less(t, liveHeap()-heap, 200<<10)
			})
		}
	}
}

// Each client reconnects while the server may still be parting from it.
func TestConcurrentMeetingsAndPartings(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		server, client := s.startApart(t, 2), s.startApart(t, 2)
		both, ports := server.and(client), []*volley.Port{server.openPort(0), server.openPort(0)}
		duplicates := [][]*volley.Comm{both.dup(), both.dup()}
		both.each(func(i int) error {
			errs := make(chan error)
			for which, port := range ports {
				go func() {
					var err error
					for round := 0; round < 10*rounds(3) && err == nil; round++ {
						var c *volley.Comm
						if i < 2 {
							c, err = duplicates[which][i].Accept(both.ctx, 0, port)
						} else {
							c, err = duplicates[which][i].Connect(both.ctx, 0, port.Address())
						}
						if err == nil {
							err = errors.Join(exchangeWithAll(both.ctx, c), c.Disconnect(both.ctx))
						}
					}
					if err != nil {
						both.cancel()
					}
					errs <- err
				}()
			}
			return errors.Join(<-errs, <-errs)
		})
	})
}

func TestFailuresCrossJobs(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		s.params += " ft=on"
		server, client := s.startApart(t, 7), s.startApart(t, 1)
		comms := server.connect(server.openPort(6), client)
		client.kill(0)
		server.each(func(rank int) error {
			if err := server.awaitFailures(comms[rank], 1); err != nil {
				return err
			}
			assert.True(t, comms[rank].Failed().Equal(comms[rank].RemoteGroup()))
			c, err := comms[rank].Shrink(server.ctx)
			if err != nil {
				return err
			}
			assert.True(t, c.Group().Equal(server.world(rank).Group()))
			return errors.Join(c.Barrier(server.ctx), comms[rank].Disconnect(server.ctx))
		})
	})
}
