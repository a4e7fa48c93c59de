package p2p_test

import (
	"bytes"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestWaitThatEndsLeavesTheOperation(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		buf := make([]byte, large)
		reqs := []volley.Request{b.Irecv(b.peer, 1, buf), a.isend(2, 2, large)}
		for _, waited := range [][]volley.Request{reqs[:1], reqs[1:], reqs} {
			for cause, ctx := range a.endings() {
				_, waitErr := waited[0].Wait(ctx())
				index, _, anyErr := volley.WaitAny(ctx(), waited)
				require.Equal(t, -1, index)
				for _, err := range []error{waitErr, anyErr, volley.WaitAll(ctx(), waited)} {
					require.ErrorIs(t, err, volley.ErrPending)
					require.ErrorIs(t, err, cause)
					require.ErrorAs(t, err, new(*volley.OpError))
				}
			}
		}
		require.NoError(t, a.send(1, 1, large))
		b.expect(2, 2, large)
		b.checkReceived(buf, b.wait(reqs[0]), 1, 1, large)
		a.wait(reqs[1])
	})
}

// poll collects r with nothing but Test.
func (j *job) poll(r volley.Request) (volley.Status, error) {
	for j.ctx.Err() == nil {
		if status, done, err := r.Test(); done || err != nil {
			return status, err
		}
		runtime.Gosched()
	}
	return volley.Status{}, j.ctx.Err()
}

func TestTest(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, size := range bothSizes {
			buf := make([]byte, size)
			receive := b.Irecv(b.peer, 1, buf)
			_, done, err := receive.Test()
			require.NoError(t, err)
			require.False(t, done)

			send := a.Issend(a.peer, 1, payload(0, size))
			status, err := b.poll(receive)
			require.NoError(t, err)
			b.checkReceived(buf, status, 1, 0, size)
			_, err = a.poll(send)
			require.NoError(t, err)
		}
	})
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// done waits for r without calling the library, and does not collect it.
func (j *job) done(r volley.Request) {
	j.t.Helper()
	select {
	case <-r.Done():
	case <-j.ctx.Done():
		require.FailNow(j.t, "Done was never closed")
	}
}

func TestDone(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for n := range scaled(50) {
			size := bothSizes[n%2]
			buf := make([]byte, size)
			receive := b.Irecv(b.peer, 1, buf)
			early := receive.Done()
			require.False(t, isClosed(early))
			send := a.isend(1, n, size)
			b.done(receive)
			require.True(t, isClosed(early))
			require.True(t, bytes.Equal(payload(n, size), buf), "the data is there before the result is collected")
			a.done(send)

			status, err := receive.Wait(testenv.Ended()) // a result beats an ended context
			require.NoError(t, err)
			b.checkReceived(buf, status, 1, n, size)
			require.NoError(t, volley.WaitAll(testenv.Ended(), []volley.Request{send}))
		}
		cancelled := b.Irecv(b.peer, 1, nil)
		signal := cancelled.Done()
		cancelled.Cancel()
		b.fails(cancelled, volley.ErrCanceled)
		require.True(t, isClosed(signal))
	})
}

func TestStaleRequestAffectsNothing(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		var stale []volley.Request
		for n := range 10 {
			buf := make([]byte, small)
			receive, send := b.Irecv(b.peer, 1, buf), a.Issend(a.peer, 2, payload(n, small))
			for _, r := range stale {
				r.Cancel()
				require.True(t, isClosed(r.Done()))
				_, waitErr := r.Wait(a.ctx)
				_, _, testErr := r.Test()
				_, _, anyErr := volley.WaitAny(a.ctx, []volley.Request{r})
				for _, err := range []error{waitErr, testErr, anyErr, volley.WaitAll(a.ctx, []volley.Request{r})} {
					require.ErrorIs(t, err, volley.ErrInvalid)
				}
			}
			b.expect(2, n, small)
			require.NoError(t, a.send(1, n, small))
			b.checkReceived(buf, b.wait(receive), 1, n, small)
			a.wait(send)
			stale = append(stale, receive, send)
		}
	})
}

func TestWaitAll(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		var reqs []volley.Request
		bufs := make([][]byte, 20)
		for n := range bufs {
			bufs[n] = make([]byte, alternating(n))
			reqs = append(reqs, a.isend(n, n, len(bufs[n])), volley.Request{}, b.Irecv(b.peer, n, bufs[n]))
		}
		require.NoError(t, volley.WaitAll(a.ctx, reqs))
		require.Equal(t, make([]volley.Request, len(reqs)), reqs)
		for n, buf := range bufs {
			require.True(t, bytes.Equal(payload(n, len(buf)), buf), "message %d", n)
		}
	})
}

func TestWaitAllReturnsAtTheFirstError(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, other := range []end{b, a} { // one Process, then two
			reqs := []volley.Request{other.Irecv(other.peer, 1, nil), b.Irecv(b.peer, 2, nil), b.Irecv(b.peer, 3, nil)}
			want := []volley.Request{reqs[0], {}, reqs[2]}
			var err error
			a.all(func() error { <-a.briefly().Done(); return a.send(2, 0, small) },
				func() error { err = volley.WaitAll(b.ctx, reqs); return nil })
			checkOpError(t, err, volley.ErrTruncated, b.peer, 2)
			require.True(t, slices.Equal(want, reqs), "the rest are still the caller's")

			require.NoError(t, a.end(other.peer, other.Rank()).send(1, 0, 0))
			require.NoError(t, a.send(3, 0, 0))
			require.NoError(t, volley.WaitAll(b.ctx, reqs))
		}
	})
}

func TestRequestListedTwice(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		r := b.Irecv(b.peer, 1, nil)
		a.isend(1, 0, 0)
		require.ErrorIs(t, volley.WaitAll(b.ctx, []volley.Request{r, r}), volley.ErrInvalid)
		nothingSent(a, b)
	})
}

func TestWaitAny(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, ends := range [][2]end{{b, b}, {a, b}} { // one Process, then two
			reqs, buf := make([]volley.Request, 7), make([]byte, 7*small)
			order := []int{4, 1, 6, 2, 5}
			for _, i := range order {
				reqs[i] = ends[i%2].Irecv(volley.AnySource, i, buf[i*small:][:small])
			}
			for _, i := range order {
				to := ends[i%2]
				send := a.end(to.peer, to.Rank()).isend(i, i, small)
				index, status, err := volley.WaitAny(b.ctx, reqs)
				require.NoError(t, err)
				require.Equal(t, i, index)
				require.Zero(t, reqs[i])
				to.checkReceived(buf[i*small:], status, i, i, small)
				a.wait(send)
			}
			index, _, err := volley.WaitAny(b.ctx, reqs)
			require.NoError(t, err)
			require.Equal(t, -1, index)

			reqs[0], reqs[3] = ends[0].Irecv(ends[0].peer, 0, nil), b.Irecv(b.peer, 3, nil)
			reqs[3].Cancel()
			index, _, err = volley.WaitAny(b.ctx, reqs)
			require.ErrorIs(t, err, volley.ErrCanceled)
			require.Equal(t, 3, index)
			require.Zero(t, reqs[3])
			reqs[0].Cancel()
		}
	})
}

func TestPersistent(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, size := range bothSizes {
			out, in := make([]byte, size), make([]byte, size)
			send, err := a.SendInit(a.peer, 1, out)
			require.NoError(t, err)
			receive, err := b.RecvInit(volley.AnySource, 1, in)
			require.NoError(t, err)
			nothingSent(a, b)

			withdrawn := receive.Start()
			withdrawn.Cancel()
			b.fails(withdrawn, volley.ErrCanceled)
			for n := range 5 {
				r := receive.Start()
				b.fails(receive.Start(), volley.ErrInvalid)
				require.ErrorIs(t, receive.Free(), volley.ErrInvalid)
				copy(out, payload(n, size))
				a.wait(send.Start())
				b.checkReceived(in, b.wait(r), 1, n, size)
			}

			bystander := b.Irecv(b.peer, 2, nil) // it may reuse what the last Start had
			for _, p := range []*volley.Persistent{send, receive} {
				require.NoError(t, p.Free())
				require.ErrorIs(t, p.Free(), volley.ErrInvalid)
				a.fails(p.Start(), volley.ErrInvalid)
			}
			require.NoError(t, a.send(2, 0, 0))
			b.wait(bystander)
		}
	})
}
