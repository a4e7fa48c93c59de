package p2p_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestCancelAnUnmatchedSend(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, seen := range []bool{false, true} { // the very first is withdrawn before there is a connection
			for _, size := range []int{0, small, large} {
				r := a.Issend(a.peer, 1, payload(0, size))
				if seen {
					flush(a, b)
				}
				r.Cancel()
				r.Cancel()
				_, err := r.Wait(a.ctx) // the peer makes no call
				checkOpError(t, err, volley.ErrCanceled, a.peer, 1)
				nothingSent(a, b)
			}
		}
	})
}

func TestCancelKeepsTheNeighboursInOrder(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		// Together they exceed the budget, so a withdrawal that kept its credit would show.
		const size = 1500
		count := 3 * max(10, a.setup.budget()/size) / 2
		if testing.Short() {
			count = 60
		}
		sends := make([]volley.Request, count)
		for n := range sends {
			sends[n] = a.Issend(a.peer, 1, payload(n, size))
		}
		for n, r := range sends {
			if n%10 != 0 {
				r.Cancel()
			}
		}
		for n, r := range sends {
			if n%10 != 0 {
				a.fails(r, volley.ErrCanceled)
			}
		}
		for n := 0; n < len(sends); n += 10 {
			b.expect(1, n, size)
			a.wait(sends[n])
		}
		nothingSent(a, b)
		require.NoError(t, a.retryTrySend(1, 0, a.setup.budget()/2))
	})
}

func TestCancelAReceiveThatIsWaitedFor(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, source := range []int{b.peer, volley.AnySource} {
			buf := make([]byte, small)
			r := b.Irecv(source, 1, buf)
			time.AfterFunc(5*time.Millisecond, r.Cancel)
			b.fails(r, volley.ErrCanceled)
			require.NoError(t, a.send(1, 0, small))
			b.expect(1, 0, small)
			require.Equal(t, make([]byte, small), buf)
		}
	})
}

func TestCancelAfterCompletionChangesNothing(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		for _, size := range bothSizes {
			buf := make([]byte, size)
			receive, send := b.Irecv(b.peer, 1, buf), a.isend(1, 0, size)
			flush(a, b) // so they have matched, though the transfer may still be running
			receive.Cancel()
			send.Cancel()
			b.checkReceived(buf, b.wait(receive), 1, 0, size)
			a.wait(send)
		}
	})
}

// spinBriefly spends up to some tens of microseconds, which a sleep would round up.
func spinBriefly(random *rand.Rand) {
	for until := time.Now().Add(time.Duration(random.IntN(1 << random.IntN(17)))); time.Now().Before(until); {
		continue
	}
}

func racingSize(n int) int {
	if n%16 == 15 {
		return 70_000
	}
	return small
}

func TestCancelRacesWithArrival(t *testing.T) {
	onPairs(t, func(_ *testing.T, a, b end) {
		random := rand.New(rand.NewPCG(5, 6))
		turns, count := make(chan int), scaled(10_000)
		a.all(func() error {
			for n := range turns {
				if err := a.send(1, n, racingSize(n)); err != nil {
					return err
				}
			}
			return nil
		}, func() error {
			defer close(turns)
			for n := range count {
				buf := make([]byte, racingSize(n))
				r := b.Irecv(b.peer, 1, buf)
				select {
				case turns <- n:
				case <-b.ctx.Done():
				}
				spinBriefly(random)
				_, _, _ = b.Iprobe(b.peer, 2) // lets the message in
				r.Cancel()
				status, err := r.Wait(b.ctx)
				if err == nil {
					err = verify(buf, status, volley.Status{Source: b.peer, Tag: 1, Len: len(buf)}, n)
				} else if errors.Is(err, volley.ErrCanceled) {
					err = b.recv(1, n, len(buf))
					if bytes.Count(buf, []byte{0}) != len(buf) {
						err = fmt.Errorf("message %d went to a buffer that was handed back", n)
					}
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		nothingSent(a, b)
	})
}

// Both sides give up at random moments. Exactly the sends that succeeded must be received.
func TestContextsRaceWithTransfers(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		count := scaled(2000)
		withShortDeadline := func(random *rand.Rand, f func(context.Context) error) error {
			ctx, cancel := context.WithTimeout(a.ctx, time.Duration(random.IntN(1<<random.IntN(19))))
			defer cancel()
			return f(ctx)
		}
		gaveUp := func(err error) bool { return errors.Is(err, context.DeadlineExceeded) && a.ctx.Err() == nil }
		var sent, received []int
		a.all(func() error {
			random, buf := rand.New(rand.NewPCG(7, 8)), make([]byte, 70_000)
			for n := range count {
				send, size := []func(context.Context, int, int, []byte) error{a.Send, a.Ssend}[n/2%2], alternating(n)
				err := withShortDeadline(random, func(ctx context.Context) error { return send(ctx, a.peer, n, buf[:copy(buf, payload(n, size))]) })
				clear(buf[:size])
				if err == nil {
					sent = append(sent, n)
				} else if !gaveUp(err) {
					return err
				}
			}
			return a.send(count, count, alternating(count))
		}, func() error {
			random, buf := rand.New(rand.NewPCG(9, 10)), make([]byte, 70_000)
			for !slices.Contains(received[max(len(received)-1, 0):], count) {
				var status volley.Status
				spinBriefly(random)
				err := withShortDeadline(random, func(ctx context.Context) (err error) {
					if random.IntN(2) == 0 {
						_, status, err = b.RecvAppend(ctx, b.peer, volley.AnyTag, buf[:0])
					} else {
						status, err = b.Recv(ctx, b.peer, volley.AnyTag, buf)
					}
					return err
				})
				if n := status.Tag; err == nil {
					received = append(received, n)
					err = verify(buf, status, volley.Status{Source: b.peer, Tag: n, Len: alternating(n)}, n)
				}
				if err != nil && !gaveUp(err) {
					return err
				}
			}
			return nil
		})
		require.Equal(t, append(sent, count), received)
	})
}

// blockingCalls are those that wait for the peer, for as long as it does nothing.
func blockingCalls(e end, tag int) map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"Send":  func(ctx context.Context) error { return e.Send(ctx, e.peer, tag+1, payload(0, large)) },
		"Ssend": func(ctx context.Context) error { return e.Ssend(ctx, e.peer, tag+1, payload(0, small)) },
		"Recv": func(ctx context.Context) error {
			_, err := e.Recv(ctx, e.peer, tag, nil)
			return err
		},
		"RecvAppend": func(ctx context.Context) error {
			_, _, err := e.RecvAppend(ctx, e.peer, tag, nil)
			return err
		},
		"Sendrecv": func(ctx context.Context) error {
			_, err := e.Sendrecv(ctx, e.peer, tag+1, payload(0, large), e.peer, tag, nil)
			return err
		},
		"Probe": func(ctx context.Context) error {
			_, err := e.Probe(ctx, e.peer, tag)
			return err
		},
		"Mprobe": func(ctx context.Context) error {
			_, err := e.Mprobe(ctx, e.peer, tag)
			return err
		},
	}
}

func TestEndedContextHasNoEffect(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for name, call := range blockingCalls(a, 1) {
			for cause, ctx := range a.endings() {
				err := call(ctx())
				require.ErrorIs(t, err, cause, name)
				require.NotErrorIs(t, err, volley.ErrPending, name)
				require.ErrorAs(t, err, new(*volley.OpError), name)
				nothingSent(a, b)
				require.NoError(t, b.send(1, 0, small))
				a.expect(1, 0, small)
			}
		}
	})
}

func TestResultBeatsAnEndedContext(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		for _, size := range bothSizes {
			sends := []volley.Request{a.isend(1, 0, size), a.isend(1, 1, size)}
			flush(a, b)
			_, err := b.Probe(testenv.Ended(), b.peer, 1)
			require.NoError(t, err)
			buf := make([]byte, size)
			status, err := b.Recv(testenv.Ended(), b.peer, 1, buf)
			require.NoError(t, err)
			b.checkReceived(buf, status, 1, 0, size)
			buf, status, err = b.RecvAppend(testenv.Ended(), b.peer, 1, nil)
			require.NoError(t, err)
			b.checkReceived(buf, status, 1, 1, size)
			require.NoError(t, volley.WaitAll(a.ctx, sends))
		}
	})
}
