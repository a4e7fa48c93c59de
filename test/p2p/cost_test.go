package p2p_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/volleytest"
)

func TestAReceiverFarBehindGetsEveryMessageInOrder(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		const size = 500
		sends := make([]volley.Request, min(2*a.setup.budget()/size, scaled(100_000)))
		for n := range sends {
			sends[n] = a.isend(1, n, size)
		}
		flush(a, b)
		for n := range sends {
			b.expect(1, n, size)
		}
		require.NoError(t, volley.WaitAll(a.ctx, sends))
		assert.Zero(t, b.process.Stats().UnexpectedBytes)
	})
}

func TestFreeRefusesTheBufferOfEveryKindOfOperation(t *testing.T) {
	onPairs(t, func(t *testing.T, a, b end) {
		flush(a, b)
		for range 2 { // the second time, Free has been called before the operations start
			out, err := a.process.Alloc(large)
			require.NoError(t, err)
			in, err := b.process.Alloc(large)
			require.NoError(t, err)
			pending := []volley.Request{a.Issend(a.peer, 1, out[1:]), b.Irecv(b.peer, 2, in[large-1:])}
			require.ErrorIs(t, a.process.Free(out), volley.ErrInvalid)
			require.ErrorIs(t, b.process.Free(in), volley.ErrInvalid)
			for _, r := range pending {
				r.Cancel()
				a.fails(r, volley.ErrCanceled)
			}
			require.NoError(t, a.process.Free(out))
			require.NoError(t, b.process.Free(in))
		}
	})
}

// atTwoScales reports what one of many items costs, which should not depend on how many there are. prepare is not timed.
func atTwoScales(b *testing.B, prepare func(b *testing.B, p *volley.Process, count int) (each func(i int) error)) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			p := volleytest.New(b, 1).Process(0)
			for b.Loop() {
				b.StopTimer()
				each := prepare(b, p, count)
				b.StartTimer()
				for i := range count {
					if err := each(i); err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/item")
		})
	}
}

func BenchmarkFreeBesidePendingReceives(b *testing.B) {
	atTwoScales(b, func(b *testing.B, p *volley.Process, count int) func(int) error {
		bufs, receives := make([][]byte, count), make([]volley.Request, count)
		for i := range bufs {
			var err error
			bufs[i], err = p.Alloc(64)
			require.NoError(b, err)
			receives[i] = p.Self().Irecv(0, 0, bufs[i])
		}
		return func(i int) error {
			receives[i].Cancel()
			return p.Free(bufs[i])
		}
	})
}

func BenchmarkEndCommunicators(b *testing.B) {
	for name, end := range map[string]func(*volley.Process, *volley.Comm) error{
		"Free":           func(_ *volley.Process, c *volley.Comm) error { return c.Free() },
		"Stats and Free": func(p *volley.Process, c *volley.Comm) error { p.Stats(); return c.Free() },
		"Disconnect": func(_ *volley.Process, c *volley.Comm) error {
			c.Irecv(0, 0, nil)
			return c.Disconnect(context.Background())
		},
	} {
		b.Run(name, func(b *testing.B) {
			atTwoScales(b, func(b *testing.B, p *volley.Process, count int) func(int) error {
				comms := make([]*volley.Comm, count)
				for i := range comms {
					var err error
					comms[i], err = p.Self().Dup(b.Context())
					require.NoError(b, err)
					comms[i].Issend(0, 0, nil)
				}
				return func(i int) error { return end(p, comms[i]) }
			})
		})
	}
}

func BenchmarkFreeWindows(b *testing.B) {
	atTwoScales(b, func(b *testing.B, p *volley.Process, count int) func(int) error {
		windows := make([]*volley.Window, count)
		for i := range windows {
			var err error
			windows[i], err = p.Self().NewWindow(b.Context(), 8)
			require.NoError(b, err)
		}
		return func(i int) error { return windows[i].Free(b.Context()) }
	})
}

func BenchmarkWaitAnyLoop(b *testing.B) {
	atTwoScales(b, func(b *testing.B, p *volley.Process, count int) func(int) error {
		receives := make([]volley.Request, count)
		for i := range receives {
			receives[i] = p.Self().Irecv(0, 0, nil)
		}
		return func(int) error {
			p.Self().Isend(0, 0, nil)
			_, _, err := volley.WaitAny(b.Context(), receives)
			return err
		}
	})
}

// BenchmarkSendsThatNobodyWaitsFor starts all sends before the first receive, so that most are past the budget.
func BenchmarkSendsThatNobodyWaitsFor(b *testing.B) {
	for _, transport := range []string{"shm", "tcp"} {
		b.Run(transport, func(b *testing.B) {
			const count = 200_000
			job, buf := volleytest.New(b, 2, volley.WithParam("btl", transport)), make([]byte, 8)
			for b.Loop() {
				for range count {
					job.Process(0).World().Isend(1, 0, payload(0, len(buf)))
				}
				for range count {
					if _, err := job.Process(1).World().Recv(b.Context(), 0, 0, buf); err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/message")
		})
	}
}
