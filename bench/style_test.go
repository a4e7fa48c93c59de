package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// eachStyle runs test for each style, and fails it if a goroutine is left.
func eachStyle(t *testing.T, test func(t *testing.T, s style)) {
	t.Helper()
	for _, s := range styles {
		t.Run(string(s), func(t *testing.T) {
			before := goleak.IgnoreCurrent()
			t.Cleanup(func() { goleak.VerifyNone(t, before) })
			test(t, s)
		})
	}
}

// preparedWorker returns p's worker for latency with the given flags, ready for messages of 8 bytes.
func preparedWorker(t *testing.T, p *volley.Process, flags string, r rounds) *worker {
	t.Helper()
	_, s := mustParse[*sweep](t, "latency -m 8:8 "+flags)
	w := s.newWorkers(&job{world: p.World(), clock: realClock(0)})[0]
	w.prepare(8, r)
	return w
}

func TestEveryStyleRunsWithTheOtherFlags(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		for flags, ranks := range map[string]int{
			"-m 0:256k":                       2,
			"-m 0:256k -c":                    2,
			"-m 64k:128k -c --alloc":          2,
			"-m 8:16 -z --live-context":       2,
			"-m 8:16 -c -z --silence 1us":     2,
			"-m 8:16 -c --idle 1 --gc 1k":     3,
			"-m 8:16 -x 0 -i 1 --silence 1us": 2,
		} {
			b, sweep := mustParse[*sweep](t, fmt.Sprintf("latency -x 1 -i 3 --style %s %s", s, flags))
			require.NoError(t, b.Validate(ranks), flags)
			rows, err := runInProcess(t, b, ranks, realClock)
			require.NoError(t, err, flags)
			require.Len(t, rows, len(sweep.sizes.all()), flags)
			for _, row := range rows {
				assert.Equal(t, sweep.check, row.Check == report.Pass, flags)
			}
		}
	})
}

func TestAStyleRunsOverASocketOrIsRefused(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		b, _ := mustParse[*sweep](t, "latency -m 8:8 -x 1 -i 3 -c --socket --style "+string(s))
		if s != plainStyle && s != goroutineStyle && s != lockedStyle {
			require.ErrorContains(t, b.Validate(2), "latency cannot time a socket in the style "+string(s))
			return
		}
		require.NoError(t, b.Validate(2))
		rows, err := runInProcess(t, b, 2, realClock)
		require.NoError(t, err)
		assert.Equal(t, report.Pass, rows[0].Check)
		assert.Contains(t, rows[0].Values, "socket")
	})
}

func TestEveryStyleDeliversWithoutTheCheck(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := rounds{2, 50}
		volleytest.Run(t, 2, func(ctx context.Context, p *volley.Process) error {
			w := preparedWorker(t, p, "", r)
			w.load(7)
			err := s.around(ctx, w, r, func() error { return w.run(ctx, r) })
			w.verify(7)
			assert.Empty(t, w.Fault)
			return err
		}, park)
	})
}

func TestTheCheckFindsWrongDataInEveryStyle(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		r := rounds{0, 3}
		volleytest.Run(t, 2, func(ctx context.Context, p *volley.Process) error {
			w := preparedWorker(t, p, "-c", r)
			err := s.around(ctx, w, r, func() error {
				styled := w.step
				w.step = func(w *worker, ctx context.Context, tag int) error {
					w.send[0][5] ^= 1
					return styled(w, ctx, tag)
				}
				return w.run(ctx, r)
			})
			assert.Contains(t, w.Fault, "iteration 0, message 0, byte 5")
			return err
		}, park)
	})
}

// requireNothingPosted checks that w has left no receive behind, which would take one of these messages.
func requireNothingPosted(ctx context.Context, t *testing.T, w *worker, peer *volley.Comm) {
	t.Helper()
	const lastTag = 1
	for _, tag := range []int{0, unusedTag, lastTag} {
		require.NoError(t, peer.Send(ctx, w.comm.Rank(), tag, nil))
	}
	_, err := w.comm.Recv(ctx, w.peer, lastTag, nil)
	require.NoError(t, err)
	for _, tag := range []int{0, unusedTag} {
		_, found, err := w.comm.Iprobe(w.peer, tag)
		require.NoError(t, err)
		require.True(t, found, "tag %d", tag)
	}
}

func TestCancellingEndsEveryStyle(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		for rank := range 2 {
			r, ctx, ranks := rounds{0, 5}, testenv.Watchdog(t), volleytest.New(t, 2, park)
			w, peer := preparedWorker(t, ranks.Process(rank), "", r), ranks.Process(1-rank).World()
			live, cancel := context.WithCancel(ctx)
			result := make(chan error, 1)
			go func() { result <- s.around(live, w, r, func() error { return w.run(live, r) }) }()
			// The peer stops after the worker's first send, so the worker is left to wait for a message.
			if !w.leads() {
				require.NoError(t, peer.Send(ctx, rank, 0, make([]byte, 8)))
			}
			_, err := peer.Recv(ctx, rank, 0, make([]byte, 8))
			cancel()
			require.NoError(t, err)
			require.ErrorIs(t, <-result, context.Canceled)
			requireNothingPosted(ctx, t, w, peer)
		}
	})
}

func TestAnErrorEndsEveryStyle(t *testing.T) {
	broken := errors.New("broken")
	eachStyle(t, func(t *testing.T, s style) {
		for _, flags := range []string{"", "-c"} {
			r, ctx, ranks := rounds{0, 5}, testenv.Watchdog(t), volleytest.New(t, 2, park)
			w := preparedWorker(t, ranks.Process(0), flags, r)
			require.ErrorIs(t, s.around(ctx, w, r, func() error { return broken }), broken)
			requireNothingPosted(ctx, t, w, ranks.Process(1).World())
		}
	})
}

func TestALostPeerEndsEveryStyle(t *testing.T) {
	eachStyle(t, func(t *testing.T, s style) {
		for rank := range 2 {
			r, ctx, ranks := rounds{0, 5}, testenv.Watchdog(t), volleytest.New(t, 2, park)
			w := preparedWorker(t, ranks.Process(rank), "", r)
			err := s.around(ctx, w, r, func() error {
				ranks.Kill(1 - rank)
				return w.run(ctx, r)
			})
			require.ErrorIs(t, err, volley.ErrProcFailed)
		}
	})
}

func TestThePeerMayLeaveBeforeTheUnrelatedReceiveEnds(t *testing.T) {
	for _, s := range []style{listenerStyle, pendingStyle} {
		ctx, ranks := testenv.Watchdog(t), volleytest.New(t, 2, park)
		w := preparedWorker(t, ranks.Process(0), "", rounds{})
		require.NoError(t, s.around(ctx, w, rounds{}, func() error {
			require.NoError(t, w.comm.Warm(ctx, 1))
			require.NoError(t, ranks.Process(1).Close())
			_, err := w.comm.Recv(ctx, 1, 0, nil)
			require.ErrorIs(t, err, volley.ErrPeerClosed)
			return nil
		}), s)
	}
}

func TestTheUnrelatedReceiveIsPosted(t *testing.T) {
	for _, s := range []style{listenerStyle, pendingStyle} {
		ctx, ranks := testenv.Watchdog(t), volleytest.New(t, 2, park)
		w, peer := preparedWorker(t, ranks.Process(0), "", rounds{}), ranks.Process(1).World()
		// A synchronous send returns only once a receive has matched it.
		require.NoError(t, s.around(ctx, w, rounds{}, func() error { return peer.Ssend(ctx, 0, unusedTag, nil) }), s)
	}
}

// goroutineHeader returns the first line of the caller's stack, such as "goroutine 7 [running, locked to thread]:".
func goroutineHeader() string {
	stack := make([]byte, 256)
	header, _, _ := strings.Cut(string(stack[:runtime.Stack(stack, false)]), "\n")
	return header
}

func TestWhichGoroutinesDoTheRoundTrips(t *testing.T) {
	for s, want := range map[style]int{plainStyle: 1, goroutineStyle: 4, lockedStyle: 1} {
		b, sweep := mustParse[*sweep](t, "latency -m 8:8 -x 1 -i 3 --style "+string(s))
		seen := map[string]bool{}
		sweep.traffic.lead = func(w *worker, ctx context.Context, tag int) error {
			header := goroutineHeader()
			seen[header] = true
			assert.Equal(t, s == lockedStyle, strings.Contains(header, "locked to thread"), s)
			return w.ping(ctx, tag)
		}
		_, err := runInProcess(t, b, 2, realClock)
		require.NoError(t, err)
		assert.Len(t, seen, want, s)
	}
}
