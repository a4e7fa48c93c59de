package p2p_test

import (
	"cmp"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/internal/testing/testenv"
)

func errorOf[T any](_ T, err error) error { return err }

// exchanges are the ways to move one message from out to in. Each returns its two halves.
func exchanges(a, b end, out, in []byte) map[string][2]func() error {
	send := func() error { return a.Send(a.ctx, a.peer, 1, out) }
	recv := func() error { return errorOf(b.Recv(b.ctx, b.peer, 1, in)) }
	persistent, err := b.RecvInit(b.peer, 1, in)
	require.NoError(b.t, err)
	sends, receives := make([]volley.Request, 1), make([]volley.Request, 1)
	ways := map[string][2]func() error{
		"blocking":    {send, recv},
		"synchronous": {func() error { return a.Ssend(a.ctx, a.peer, 1, out) }, recv},
		"wildcards":   {send, func() error { return errorOf(b.Recv(b.ctx, volley.AnySource, volley.AnyTag, in)) }},
		"unexpected":  {send, func() error { return cmp.Or(errorOf(b.Probe(b.ctx, b.peer, 1)), recv()) }},
		"persistent":  {send, func() error { return errorOf(persistent.Start().Wait(b.ctx)) }},
		"Sendrecv": {
			func() error { return errorOf(a.Sendrecv(a.ctx, a.peer, 1, out, a.peer, 2, nil)) },
			func() error { return errorOf(b.Sendrecv(b.ctx, b.peer, 2, nil, b.peer, 1, in)) },
		},
		"Wait": {
			func() error { return errorOf(a.Isend(a.peer, 1, out).Wait(a.ctx)) },
			func() error { return errorOf(b.Irecv(b.peer, 1, in).Wait(b.ctx)) },
		},
		"Test": {
			func() error { return errorOf(a.poll(a.Issend(a.peer, 1, out))) },
			func() error { return errorOf(b.poll(b.Irecv(b.peer, 1, in))) },
		},
		"WaitAll and WaitAny": {func() error {
			sends[0] = a.Isend(a.peer, 1, out)
			return volley.WaitAll(a.ctx, sends)
		}, func() error {
			receives[0] = b.Irecv(b.peer, 1, in)
			_, _, err := volley.WaitAny(b.ctx, receives)
			return err
		}},
		"RecvAppend": {send, func() error {
			_, _, err := b.RecvAppend(b.ctx, b.peer, 1, in[:0])
			return err
		}},
	}
	if len(out) <= a.setup.budget()/2 {
		ways["TrySend"] = [2]func() error{func() error {
			for {
				if sent, err := a.TrySend(a.peer, 1, out); sent || err != nil {
					return err
				}
				runtime.Gosched()
			}
		}, recv}
	}
	return ways
}

func TestNoAllocationPerMessage(t *testing.T) {
	if race.Enabled {
		t.Skip("the race detector allocates")
	}
	// AllocsPerRun rounds down, so a run has several messages.
	const messagesPerRun = 4
	inTurn(t, slices.DeleteFunc(slices.Clone(setups), func(s setup) bool { return s.extra != nil }), func(t *testing.T, s setup) {
		a, b := s.pair(t)
		// Connecting allocates, and a rank is known to have finished only once it has sent.
		flush(a, b)
		flush(b, a)
		for _, size := range []int{8, 2000, 100_000} {
			for name, halves := range exchanges(a, b, payload(0, size), make([]byte, size)) {
				turns, results := make(chan struct{}), make(chan error)
				go func() {
					for range turns {
						results <- halves[1]()
					}
				}()
				var err error
				run := func() {
					for range messagesPerRun {
						turns <- struct{}{}
						err = cmp.Or(err, halves[0](), <-results)
					}
				}
				testing.AllocsPerRun(5, run) // warms the pools
				assert.Zero(t, testing.AllocsPerRun(20, run), "%s, %d bytes", name, size)
				close(turns)
				require.NoError(t, err, name)
			}
		}
	})
}

func TestUncollectedRequestsLeakNothing(t *testing.T) {
	inTurn(t, setups, func(t *testing.T, s setup) {
		a, b := s.pair(t)
		const batch = 500
		abandon := func(batches int) {
			for n := range batches {
				for i := range batch {
					a.Issend(a.peer, n*batch+i, nil)
					b.Irecv(b.peer, n*batch+i, nil).Done()
				}
				nothingSent(a, b)
				flush(b, a)
			}
		}
		abandon(2)
		before, batches := testenv.LiveHeap(), scaled(40)
		abandon(batches)
		// A leaked operation would cost some hundreds of bytes. Buffers may come and go.
		require.Less(t, testenv.LiveHeap()-before, batches*batch*32+256<<10)
	})
}

func TestCompletedOperationsLetGoOfTheirBuffers(t *testing.T) {
	inTurn(t, setups, func(t *testing.T, s setup) {
		a, b := s.pair(t)
		var buffers []weak.Pointer[byte]
		watched := func(size int) []byte {
			buf := make([]byte, size)
			buffers = append(buffers, weak.Make(&buf[0]))
			return buf
		}
		var reqs []volley.Request
		for _, size := range bothSizes {
			reqs = append(reqs, a.Issend(a.peer, 1, watched(size)), b.Irecv(b.peer, 1, watched(size)))
		}
		withdrawn := []volley.Request{a.Issend(a.peer, 2, watched(large)), b.Irecv(b.peer, 3, watched(large))}
		flush(a, b)
		for _, r := range withdrawn {
			r.Cancel()
		}
		for _, r := range append(reqs, withdrawn...) {
			a.done(r)
		}
		runtime.GC()
		for i, buf := range buffers {
			assert.Nil(t, buf.Value(), "buffer %d is still held", i)
		}
		require.NoError(t, volley.WaitAll(a.ctx, reqs))
	})
}
