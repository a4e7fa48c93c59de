package p2p_test

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

func TestProbesLeaveTheMessage(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, size := range []int{0, small, large} {
			_, found, err := b.Iprobe(volley.AnySource, volley.AnyTag)
			require.NoError(t, err)
			require.False(t, found)

			sends := []volley.Request{a.isend(4, 0, size), a.isend(3, 1, 7)}
			for !found && b.ctx.Err() == nil {
				_, found, err = b.Iprobe(b.peer, 3)
				require.NoError(t, err)
				runtime.Gosched()
			}
			for _, pattern := range [][2]int{{b.peer, 4}, {volley.AnySource, 4}, {volley.AnySource, volley.AnyTag}} {
				status, err := b.Probe(b.ctx, pattern[0], pattern[1])
				require.NoError(t, err)
				b.checkReceived(nil, status, 4, 0, size)
			}
			b.expect(4, 0, size)
			b.expect(3, 1, 7)
			require.NoError(t, volley.WaitAll(a.ctx, sends))
		}
	})
}

func TestOneMessageWakesEveryProbe(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		probe := func(source, tag int) func() error {
			return func() error {
				status, err := b.Probe(b.ctx, source, tag)
				if err != nil {
					return err
				}
				return verify(nil, status, volley.Status{Source: b.peer, Tag: 2, Len: small}, 0)
			}
		}
		a.all(probe(b.peer, 2), probe(b.peer, 2), probe(volley.AnySource, volley.AnyTag), func() error {
			<-a.briefly().Done()
			return a.send(2, 0, small)
		})
		b.expect(2, 0, small)
	})
}

func TestProbeMissesWhatAPostedReceiveTakes(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		buf := make([]byte, small)
		r := b.Irecv(b.peer, 1, buf)
		a.all(func() error { return a.sendAll(1, []int{small, 7}) }, func() error {
			status, err := b.Probe(b.ctx, b.peer, 1)
			if err != nil {
				return err
			}
			return verify(nil, status, volley.Status{Source: b.peer, Tag: 1, Len: 7}, 1)
		})
		b.checkReceived(buf, b.wait(r), 1, 0, small)
		require.NoError(t, b.recv(1, 1, 7))
	})
}

func (e end) claim(tag int) volley.Message {
	e.t.Helper()
	m, err := e.Mprobe(e.ctx, e.peer, tag)
	require.NoError(e.t, err)
	return m
}

func TestMprobeClaims(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, size := range []int{0, small, large} {
			first := a.Issend(a.peer, 1, payload(0, size))
			m := b.claim(1)
			b.checkReceived(nil, m.Status, 1, 0, size)
			nothingSent(a, b)

			second := a.isend(1, 1, size)
			b.expect(1, 1, size)
			a.wait(second)
			first.Cancel() // too late: it has matched
			flush(a, b)

			buf := make([]byte, size)
			b.checkReceived(buf, b.wait(m.Irecv(buf)), 1, 0, size)
			require.Equal(t, size, a.wait(first).Len)
		}
	})
}

func TestMessageIsTakenOnce(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, size := range bothSizes {
			sends := []volley.Request{a.Issend(a.peer, 1, payload(0, size)), a.isend(1, 1, size), a.isend(1, 2, size)}
			discarded := b.claim(1)
			discarded.Discard()
			a.wait(sends[0])

			cut := b.claim(1)
			status, err := cut.Irecv(make([]byte, 10)).Wait(b.ctx)
			require.ErrorIs(t, err, volley.ErrTruncated)
			require.Equal(t, size, status.Len)

			kept, buf := b.claim(1), make([]byte, size)
			for _, spent := range []volley.Message{discarded, cut, {}} {
				spent.Discard()
				b.fails(spent.Irecv(buf), volley.ErrInvalid)
			}
			r := kept.Irecv(buf)
			kept.Discard()
			b.fails(kept.Irecv(nil), volley.ErrInvalid)
			b.checkReceived(buf, b.wait(r), 1, 2, size)
			require.NoError(t, volley.WaitAll(a.ctx, sends[1:]))
		}
	})
}

func TestClaimOutlivesItsSender(t *testing.T) {
	onDepartures(t, 2, func(t *testing.T, j *job, leave func(int), cause error) {
		a, b := j.ends(0, 1)
		a.isend(0, 0, small)
		a.isend(0, 1, large)
		a.isend(0, 2, large)
		whole, announced, unwanted := b.claim(0), b.claim(0), b.claim(0)
		leave(0)
		require.ErrorIs(t, b.recv(1, 0, 0), cause)

		buf := make([]byte, large)
		b.checkReceived(buf, b.wait(whole.Irecv(buf)), 0, 0, small)
		b.fails(announced.Irecv(buf), cause)
		unwanted.Discard()
	})
}
