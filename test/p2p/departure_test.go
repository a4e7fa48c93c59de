package p2p_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

// onDepartures runs test with ranks that close, and with ranks that crash. cause is what their
// peers are told. No timeout comes to the rescue.
func onDepartures(t *testing.T, n int, test func(t *testing.T, j *job, leave func(rank int), cause error)) {
	inParallel(t, remote(), func(t *testing.T, s setup) {
		patient := volley.WithParam("failure_timeout", "1h")
		t.Run("close", func(t *testing.T) {
			j := s.start(t, n, patient)
			test(t, j, func(rank int) { assert.NoError(t, j.processes[rank].Close()) }, volley.ErrPeerClosed)
		})
		t.Run("crash", func(t *testing.T) {
			j := s.start(t, n, patient)
			test(t, j, j.kill, volley.ErrProcFailed)
		})
	})
}

// closeAfterContact returns once the witness knows that rank has closed.
func (j *job) closeAfterContact(rank, witness int) {
	leaver, other := j.ends(rank, witness)
	flush(leaver, other)
	require.NoError(j.t, leaver.process.Close())
	require.ErrorIs(j.t, other.recv(0, 0, 0), volley.ErrPeerClosed)
}

// interrupts starts every call that waits for e's peer, and checks that event ends them with cause.
func interrupts(e end, event func(), cause error) {
	e.t.Helper()
	reqs := []volley.Request{e.Irecv(e.peer, 1, nil), e.isend(2, 0, large), e.Issend(e.peer, 2, nil)}
	signal := reqs[0].Done()
	calls := []func() error{func() error {
		<-e.briefly().Done()
		event()
		return nil
	}}
	for name, call := range blockingCalls(e, 1) {
		calls = append(calls, func() error {
			assert.ErrorIs(e.t, call(e.ctx), cause, name)
			return nil
		})
	}
	e.all(calls...)
	for _, r := range reqs {
		e.fails(r, cause)
	}
	require.True(e.t, isClosed(signal))
}

// refusesEverything checks that each new operation with e's peer fails with one of causes.
func refusesEverything(e end, causes ...error) {
	e.t.Helper()
	errs := map[string]error{}
	for name, call := range blockingCalls(e, 1) {
		errs[name] = call(e.ctx)
	}
	errs["small Send"], errs["Warm"] = e.send(1, 0, small), e.Warm(e.ctx, e.peer)
	for errs["TrySend"] == nil && e.ctx.Err() == nil { // these two learn of first contact by polling
		_, errs["TrySend"] = e.TrySend(e.peer, 1, nil)
	}
	for errs["Iprobe"] == nil && e.ctx.Err() == nil {
		_, _, errs["Iprobe"] = e.Iprobe(e.peer, 1)
	}
	_, errs["Isend"] = e.isend(1, 0, small).Wait(e.ctx)
	_, errs["Irecv"] = e.Irecv(e.peer, 1, nil).Wait(e.ctx)
	for name, err := range errs {
		assert.True(e.t, slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }), "%s: %v", name, err)
		assert.ErrorAs(e.t, err, new(*volley.OpError), name)
	}
}

func TestNothingWaitsForAPeerThatLeaves(t *testing.T) {
	onDepartures(t, 3, func(t *testing.T, j *job, leave func(int), cause error) {
		a, b := j.ends(0, 1)
		flush(a, b)
		bystander := a.Irecv(2, 1, nil)
		interrupts(a, func() { leave(1) }, cause)
		refusesEverything(a, cause)
		checkOpError(t, a.send(7, 0, 0), cause, 1, 7)
		_, err := a.Recv(j.ctx, 1, 8, nil)
		checkOpError(t, err, cause, 1, 8)

		require.NoError(t, j.end(2, 0).send(1, 0, 0))
		j.wait(bystander)
	})
}

func TestLeavingEndsARanksOwnOperations(t *testing.T) {
	onDepartures(t, 2, func(t *testing.T, j *job, leave func(int), _ error) {
		a, b := j.ends(0, 1)
		self := j.end(0, 0)
		b.isend(5, 0, large)
		claimed := a.claim(5)
		persistent, err := a.RecvInit(1, 5, nil)
		require.NoError(t, err)
		reqs := []volley.Request{a.Irecv(volley.AnySource, 6, nil), self.isend(7, 0, large), a.process.Self().Issend(0, 7, nil)}

		interrupts(a, func() { leave(0) }, volley.ErrClosed)
		for _, r := range append(reqs, claimed.Irecv(make([]byte, large)), persistent.Start()) {
			j.fails(r, volley.ErrClosed)
		}
		refusesEverything(a, volley.ErrClosed)
		refusesEverything(self, volley.ErrClosed)
		require.NoError(t, a.process.Close())
	})
}

func TestPeerThatLeftBeforeFirstContact(t *testing.T) {
	onDepartures(t, 2, func(_ *testing.T, j *job, leave func(int), cause error) {
		j.neverMet = true
		leave(1)
		refusesEverything(j.end(0, 1), cause)
	})
}

// The peer leaves at any stage of the connection that the receive makes.
func TestReceiveAloneNoticesThatItsPeerLeft(t *testing.T) {
	const peers = 16
	onDepartures(t, 1+peers, func(t *testing.T, j *job, leave func(int), cause error) {
		j.neverMet = true
		for rank := 1; rank <= peers; rank++ {
			r := j.end(0, rank).Irecv(rank, 0, nil)
			if rank == peers {
				j.stillPending(r)
			}
			for start := time.Now(); time.Since(start) < time.Duration(rank)*40*time.Microsecond; {
				runtime.Gosched()
			}
			leave(rank)
			_, err := r.Wait(j.ctx)
			assert.True(t, errors.Is(err, cause) || errors.Is(err, volley.ErrProcFailed), "%v", err)
		}
	})
}

func TestSenderAloneNoticesThatItsPeerLeft(t *testing.T) {
	onDepartures(t, 3, func(t *testing.T, j *job, leave func(int), cause error) {
		for rank, send := range []func(end, int, int, int) error{end.send, end.retryTrySend} {
			a, b := j.ends(0, rank+1)
			flush(a, b)
			leave(b.Rank())
			var err error
			for err == nil {
				err = send(a, 0, 0, small)
			}
			require.ErrorIs(t, err, cause)
		}
	})
}

func TestMessagesOutliveTheirSender(t *testing.T) {
	onDepartures(t, 2, func(t *testing.T, j *job, leave func(int), cause error) {
		a, b := j.ends(0, 1)
		sizes := []int{0, small, 400}
		require.NoError(t, a.sendAll(1, sizes))
		require.NoError(t, a.send(2, 0, small))
		flush(a, b)
		leave(0)
		require.ErrorIs(t, b.recv(3, 0, 0), cause)

		require.NoError(t, b.recvAll(1, sizes))
		buf, status, err := b.RecvAppend(j.ctx, volley.AnySource, volley.AnyTag, nil)
		require.NoError(t, err)
		b.checkReceived(buf, status, 2, 0, small)
		_, err = b.Recv(j.ctx, volley.AnySource, volley.AnyTag, nil)
		require.ErrorIs(t, err, cause)
	})
}

func TestFailedSendsBufferReachesNobody(t *testing.T) {
	onDepartures(t, 2, func(t *testing.T, j *job, leave func(int), cause error) {
		a, b := j.ends(0, 1)
		buf := bytes.Clone(payload(0, large))
		send := a.Isend(1, 0, buf)
		flush(a, b)
		leave(0)
		j.fails(send, volley.ErrClosed)
		clear(buf)
		require.ErrorIs(t, b.recv(0, 0, large), cause)
	})
}

func TestLeavingInMidTransfer(t *testing.T) {
	const rounds, size = 6, 4 << 20
	onDepartures(t, 2*rounds, func(t *testing.T, j *job, leave func(int), cause error) {
		for round := range min(rounds, scaled(20)) {
			a, b := j.ends(2*round, 2*round+1)
			out, in := bytes.Clone(payload(round, size)), make([]byte, size)
			send := a.Isend(a.peer, 0, out)
			receive := b.claim(0).Irecv(in)
			_, _, _ = b.Iprobe(b.peer, 1) // starts the transfer
			time.Sleep(time.Duration(round/2) * time.Millisecond)

			causes := [2]error{cause, cause}
			causes[round%2] = volley.ErrClosed
			leave(2*round + round%2)
			if _, err := send.Wait(j.ctx); err != nil {
				require.ErrorIs(t, err, causes[0])
			}
			clear(out)
			if status, err := receive.Wait(j.ctx); err != nil {
				require.ErrorIs(t, err, causes[1])
			} else {
				b.checkReceived(in, status, 0, round, size)
			}
			clear(in)
			<-j.briefly().Done()
			require.Equal(t, size, bytes.Count(in, []byte{0}), "the buffer was written to after completion")
		}
	})
}

func TestAnySourceWaitsWhileASenderIsLeft(t *testing.T) {
	onJobs(t, 4, func(t *testing.T, j *job) {
		first, second := j.end(0, 0).Irecv(volley.AnySource, 1, nil), j.end(0, 0).Irecv(volley.AnySource, 1, nil)
		j.closeAfterContact(1, 0)
		require.NoError(t, j.processes[2].Close())
		j.stillPending(first)
		require.NoError(t, j.end(3, 0).send(1, 0, 0))
		require.Equal(t, 3, j.wait(first).Source)
		j.stillPending(second)
		require.NoError(t, j.processes[3].Close())
		j.fails(second, volley.ErrPeerClosed)
	})
}

func TestAnySourceNoticesThatUnconnectedPeersClosed(t *testing.T) {
	t.Parallel()
	var reqs []volley.Request
	var j *job
	for _, s := range remote() { // all at once, since each takes a while to go looking
		j = s.start(t, 3)
		j.neverMet = true
		reqs = append(reqs, j.processes[0].World().Irecv(volley.AnySource, 0, nil))
		require.NoError(t, errors.Join(j.processes[1].Close(), j.processes[2].Close()))
	}
	for _, r := range reqs {
		j.fails(r, volley.ErrPeerClosed)
	}
}

func TestIprobeNoticesThatUnconnectedPeersClosed(t *testing.T) {
	t.Parallel()
	j := remote()[0].start(t, 3)
	j.neverMet = true
	require.NoError(t, errors.Join(j.processes[1].Close(), j.processes[2].Close()))
	var err error
	for ; err == nil && j.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		_, _, err = j.end(0, 0).Iprobe(volley.AnySource, 0)
	}
	require.ErrorIs(t, err, volley.ErrPeerClosed)
}

// From any source, ErrPeerClosed would tell the caller that nobody else can send.
func TestAnySourceCutShortByClose(t *testing.T) {
	onJobs(t, 3, func(t *testing.T, j *job) {
		a, b := j.ends(0, 1)
		b.isend(5, 0, large)
		claimed, err := a.Mprobe(j.ctx, volley.AnySource, 5)
		require.NoError(t, err)
		j.closeAfterContact(1, 0)
		_, err = claimed.Irecv(make([]byte, large)).Wait(j.ctx)
		checkOpError(t, err, volley.ErrProcFailed, 1, 5)
	})
}

func TestAnySourceNamesTheMemberThatCrashed(t *testing.T) {
	onJobs(t, 3, func(t *testing.T, j *job) {
		a, b := j.ends(0, 1)
		flush(j.ends(2, 0))
		pending := a.Irecv(volley.AnySource, 4, nil)
		j.kill(2)
		_, err := pending.Wait(j.ctx)
		checkOpError(t, err, volley.ErrProcFailed, 2, 4)
		_, err = a.Probe(j.ctx, volley.AnySource, 5)
		checkOpError(t, err, volley.ErrProcFailed, 2, 5)

		require.NoError(t, b.send(6, 0, 0))
		flush(b, a)
		require.Equal(t, 1, j.wait(a.Irecv(volley.AnySource, 6, nil)).Source, "a message that is there beats the failure")
	})
}

func TestCloseStraightAfterFirstContact(t *testing.T) {
	onJobs(t, 2, func(t *testing.T, j *job) {
		a, b := j.ends(0, 1)
		sizes := slices.Repeat([]int{8}, min(100, j.setup.budget()/512))
		for n := range 50 {
			b.isend(2, n, alternating(n)) // never read
		}
		require.NoError(t, a.sendAll(1, sizes))
		require.NoError(t, a.process.Close()) // it is not collective
		require.NoError(t, b.recvAll(1, sizes))
		require.ErrorIs(t, b.recv(1, 0, 8), volley.ErrPeerClosed)
	})
}

func TestCloseDoesNotWaitForTheDead(t *testing.T) {
	inParallel(t, remote(), func(t *testing.T, s setup) {
		j := s.start(t, 2, volley.WithParam("failure_timeout", "1h"))
		a := j.end(0, 1)
		require.NoError(t, a.Warm(j.ctx, 1))
		j.kill(1)
		_, _ = a.TrySend(1, 0, payload(0, s.budget()/2)) // it may not know yet
		a.isend(0, 0, large)
		j.together(3, func(int) error { return a.process.Close() })
	})
}

// Close comes at any moment, first contact included. What was reported as sent must arrive.
func TestCloseRacesWithSends(t *testing.T) {
	inParallel(t, remote(), func(t *testing.T, s setup) {
		random := rand.New(rand.NewPCG(11, 12))
		for round := range scaled(40) {
			t.Run(fmt.Sprint(round), func(t *testing.T) {
				a, b := s.start(t, 2).ends(0, 1)
				a.neverMet = true
				var sent, received [3]int
				size := func(tag int) int { return []int{small, 70_000, 2000}[tag] }
				a.together(7, func(i int) error {
					if i == 6 {
						time.Sleep(time.Duration(random.IntN(1 << random.IntN(23))))
						return a.process.Close()
					}
					tag := i % 3
					if i < 3 {
						send := []func(int, int, int) error{a.send, a.send, a.retryTrySend}[tag]
						return repeatUntil(&sent[tag], func(n int) error { return send(tag, n, size(tag)) }, volley.ErrClosed)
					}
					err := repeatUntil(&received[tag], func(n int) error { return b.recv(tag, n, size(tag)) }, volley.ErrPeerClosed)
					if errors.Is(err, volley.ErrProcFailed) && len(b.transports(1, 0)) == 0 {
						return nil // it closed before first contact
					}
					return err
				})
				for tag := range sent {
					require.GreaterOrEqual(t, received[tag], sent[tag], "tag %d", tag)
				}
			})
		}
	})
}

// repeatUntil counts the calls that succeed before one fails with last.
func repeatUntil(count *int, f func(n int) error, last error) error {
	for ; ; *count++ {
		if err := f(*count); errors.Is(err, last) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
