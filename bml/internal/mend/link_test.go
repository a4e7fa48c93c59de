package mend

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/sys/race"
)

const shortFrames, longFrames = btl.MinFrame + btl.MaxHeader, 64<<10 + 512

// converse has both ends send frames, batches and streams of up to longest bytes. Then the first sends more, and leaves at once.
func (r *rig) converse(items, longest int) {
	say := func(e *end) {
		size := 1 + r.IntN(1+r.IntN(longest))
		switch frame := min(size, e.Limits().MaxFrame); r.IntN(4) {
		case 0:
			r.until("room for a stream", func() bool { return e.stream(size) })
		case 1:
			e.Hold()
			for n := r.IntN(5); n > 0 && e.send(frame); n-- {
				continue
			}
			e.Flush()
		default:
			r.until("room for a frame", func() bool { return e.send(frame) })
		}
		for range r.IntN(4) {
			r.step()
		}
	}
	leaver, stayer := r.ends[0], r.ends[1]
	for range items {
		say(r.ends[r.IntN(2)])
	}
	r.until("all to arrive", leaver.hasAll)
	for range 3 {
		say(leaver)
	}
	leaver.Shutdown()
	if r.IntN(3) == 0 {
		r.until("all to arrive", stayer.hasAll)
		stayer.Shutdown()
	}
	r.awaitEnded()
	r.check(stayer.hasAll(), "something was lost")
	for _, e := range r.ends {
		r.check(e.err == nil, "a link ended with %v", e.err)
		r.check(!slices.ContainsFunc(leaver.completed, func(err error) bool { return err != nil }), "a stream failed")
		for _, buffer := range e.placed {
			r.check(slices.Max(buffer) == 0, "a buffer was written after it was given back")
		}
	}
}

// seeds cuts a count down for the race detector, which has nothing to find in one goroutine.
func seeds(n uint64) uint64 {
	if race.Enabled {
		return n / 6
	}
	return n
}

func TestACutAtEveryByte(t *testing.T) {
	for seed := range seeds(6) {
		whole := newRig(t, seed, shortFrames)
		whole.converse(12, 200)
		require.Greater(t, whole.carried, 500)
		for at := range whole.carried {
			// The second cut falls in the mending, or soon after it.
			r := newRig(t, seed, shortFrames, at, at%61)
			r.TB = noted{t, fmt.Sprintf("seed %d, cut at %d", seed, at)}
			r.ends[seed%2].walled = seed < 4
			r.converse(12, 200)
			require.Less(t, len(r.cuts), 2, "the cut at %d did not happen", at)
		}
	}
}

// noted adds a note to a failure.
type noted struct {
	testing.TB
	note string
}

func (n noted) Errorf(format string, args ...any) { n.TB.Errorf(n.note+": "+format, args...) }

func TestManyCutsInLongConversations(t *testing.T) {
	for seed := range seeds(24) {
		r := newRig(noted{t, fmt.Sprint("seed ", seed)}, seed, []int{longFrames, 8 << 10, 1 << 20}[seed%3])
		r.room = r.IntN(2 << 20)
		for range 40 {
			r.cuts = append(r.cuts, r.IntN(1<<r.IntN(20)))
		}
		r.converse(200, 200<<10)
		require.Less(t, len(r.cuts), 20)
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	for _, size := range []int{1000, chunkSize/2 + 1} {
		r := newRig(t, 1, longFrames)
		r.room = 1 << 30
		a := r.ends[0]
		for a.Advance(); a.send(size); {
			require.LessOrEqual(t, a.Link.frames.full.Len(), mostChunks)
		}
		require.Greater(t, len(a.frames)*size, 2*ackEvery, "the receiver would not acknowledge in time")
		for a.stream(size) {
			continue
		}
		require.Len(t, a.streams, mostStreams)
		require.Empty(t, a.completed, "a stream is borrowed until the peer has it")

		r.until("room", func() bool { return a.send(size) })
		r.until("all to arrive", r.ends[1].hasAll)
		r.ends[1].Tick()
		r.until("the acknowledgement", func() bool { return a.Link.frames.tail == nil && len(a.completed) == mostStreams })
		require.LessOrEqual(t, len(r.pool), mostSpare)
	}
}

func TestAnAbortReachesThePeerWithOrWithoutAConnection(t *testing.T) {
	for _, connected := range []bool{true, false} {
		r := newRig(t, 1, shortFrames)
		a, b := r.ends[0], r.ends[1]
		r.until("room", func() bool { return b.stream(10) })
		if r.down = connected; !connected {
			r.cut()
		}
		a.Abort()
		require.False(t, a.send(1))
		r.awaitEnded()
		assert.ErrorIs(t, a.err, errAborted)
		assert.Error(t, b.err)
		assert.Error(t, b.completed[0])
	}
}

func TestHowALinkThatIsLeavingEnds(t *testing.T) {
	for name, c := range map[string]struct {
		unacknowledged bool
		end            func(*Link)
		want           error
	}{
		"the peer is gone":                  {true, func(l *Link) { l.PeerGone(errReset) }, nil},
		"time is up":                        {true, func(l *Link) { l.GiveUp(errReset) }, errReset},
		"time is up, but the peer has all":  {false, func(l *Link) { l.GiveUp(errReset) }, nil},
		"it is aborted with frames on hand": {true, (*Link).Abort, errAborted},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, shortFrames)
			a := r.ends[0]
			r.cut()
			r.down = true
			r.settle()
			require.True(t, !c.unacknowledged || a.send(1))
			a.Shutdown()
			r.settle()
			require.False(t, a.ended)
			c.end(a.Link)
			r.until("the end", func() bool { return a.ended })
			require.Equal(t, c.want, a.err)
		})
	}
}

func TestOnlyAStoppedPeerThatLacksSomethingIsWaitedFor(t *testing.T) {
	for _, lacks := range []bool{false, true} {
		r := newRig(t, 1, shortFrames)
		a := r.ends[0]
		r.settle()
		r.sockets = r.sockets[:1] // the other end is polled no more
		require.True(t, !lacks || a.send(1))
		a.Shutdown()
		for range goodbyeTicks + 1 {
			require.False(t, a.ended)
			a.Tick()
			r.settle()
		}
		require.Equal(t, !lacks, a.ended)
		require.NoError(t, a.err)
	}
}

func TestACarrierThatHasWaitedATimeoutIsNotReplaced(t *testing.T) {
	a := newRig(t, 1, shortFrames).ends[0]
	a.current.Ended(os.ErrDeadlineExceeded)
	a.Advance()
	require.ErrorIs(t, a.err, os.ErrDeadlineExceeded)
}

func TestAnOutageLastsUntilThereIsProgress(t *testing.T) {
	r := newRig(t, 1, shortFrames)
	a := r.ends[0]
	stall := func() Outage {
		a.current.Link.(*socket).stalled = true
		for range stallTicks {
			_, needed := a.Outage()
			require.False(t, needed)
			a.Tick()
		}
		outage, needed := a.Outage()
		require.True(t, needed && a.Stalled())
		require.ErrorIs(t, outage.Cause, ErrStalled)
		return outage
	}
	first := stall()
	a.current.Link.(*socket).stalled = false
	a.Tick()
	r.settle()
	require.False(t, a.Stalled())

	// Short frames get through on each new carrier, and the stream never does.
	require.True(t, a.stream(100_000))
	second := stall()
	require.NotEqual(t, first.Number, second.Number, "the first had ended by itself")
	for range 3 {
		require.True(t, a.send(1))
		r.until("the frame", func() bool { return a.flowing && a.current.stalls == 0 && r.ends[1].delivered == len(a.frames) })
		require.Equal(t, second.Number, stall().Number)
	}
	r.until("the stream", func() bool { return len(a.completed) == 1 })
	require.NotEqual(t, second.Number, stall().Number)
}

// A wire hands each frame and stream straight to the other end.
type wire struct {
	btl.Link
	far btl.Sink
	buf []byte
}

func (*wire) Limits() btl.Limits { return btl.Limits{MaxFrame: longFrames} }

func (w *wire) Send(header, payload []byte) bool {
	w.buf = append(append(w.buf[:0], header...), payload...)
	return w.far.Deliver(w.buf) == nil
}

func (w *wire) Stream(header, payload []byte, _ btl.Completion) bool {
	dst, _ := w.far.Place(header, len(payload))
	copy(dst, payload)
	w.far.Placed()
	return true
}

// A drain is an owner and a sink that does nothing.
type drain struct{ room []byte }

func (*drain) Schedule(bool)                              {}
func (*drain) Deliver([]byte) error                       { return nil }
func (d *drain) Place(_ []byte, size int) ([]byte, error) { return d.room[:size], nil }
func (*drain) Placed()                                    {}
func (*drain) Ended(error)                                {}
func (*drain) Complete(error)                             {}

func TestMessagesDoNotAllocate(t *testing.T) {
	var pool Pool
	d, there, back := &drain{make([]byte, btl.MaxStream)}, &wire{}, &wire{}
	var a, b *Link
	a, back.far = New(d, &pool, there)
	b, there.far = New(d, &pool, back)
	a.SetSink(d)
	b.SetSink(d)
	// The wire is quicker than any carrier, so frames go one way, and are acknowledged later.
	exchange := func() {
		for _, size := range []int{8, 2000, 60_000, 60_000} {
			if !a.Send(nil, noise[:size]) {
				t.Fail()
			}
		}
		if !(Streamer{a}).Stream(noise[:8], noise[:btl.MaxStream], d) {
			t.Fail()
		}
		a.streams.at(a.streams.end - 1).Complete(nil)
		b.Advance()
		a.Advance()
	}
	b.Advance()
	exchange()
	require.Zero(t, testing.AllocsPerRun(100, exchange))
}

// FuzzDeliver has a peer say anything, on the first carrier and on a second.
func FuzzDeliver(f *testing.F) {
	at := count{1<<32 - 300, 1<<8 - 2}
	f.Add(append(appendLength(appendHeader(nil, data, at), 1), 'x'), appendHeader(nil, resume, at))
	f.Add(appendHeader(nil, data, count{at.bytes + 7, at.streams}), appendHeader(nil, resume, count{at.bytes + 7, at.streams + 1}))
	f.Add(appendHeader(nil, fin, at), appendLength(appendHeader(nil, data, at), 1<<32-1))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		r := newRig(t, 1, shortFrames)
		r.room = 1 << 20
		a := r.ends[0]
		a.SetSink(&drain{})
		a.Advance()
		require.True(t, a.send(300) && a.send(299) && a.stream(10))
		for _, frame := range [][]byte{first, second} {
			if c := a.current; c != nil && a.phase < decided {
				err := c.Deliver(frame)
				require.True(t, err == nil || a.Result() == err, "a bad frame ends the link") //nolint:errorlint // it is the very same
				a.Advance()
				c.Ended(errReset)
				a.Resume(r.newConnection()[0])
				a.Advance()
			}
		}
		require.LessOrEqual(t, a.Link.frames.unsent(), 2*(300+lengthSize))
	})
}

func TestALinkThatWaitsForRoomLetsItsOwnerSleep(t *testing.T) {
	a := newRig(t, 1, shortFrames).ends[0]
	for a.Advance(); a.send(100); {
		continue
	}
	_, more := a.Advance()
	require.True(t, more)
	a.scheduled = false
	require.False(t, a.send(100) || a.stream(100))
	a.Flush()
	require.False(t, a.scheduled)
}
