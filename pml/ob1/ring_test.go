package ob1

import (
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/ob1/wire"
)

// A ringFixture has rings with rank 1, which no poll reads.
type ringFixture struct {
	*fixture
	t     *testing.T
	rings btl.Rings
	in    ring.Writer // rank 1's ends
	out   ring.Reader
}

func newRing() (ring.Writer, ring.Reader) {
	const size = 8 << 10 // no test frees enough of it to return room
	data, tail := unsafe.Slice((*byte)(unsafe.Pointer(&make([]uint64, size/8)[0])), size), new(atomic.Uint64)
	return ring.NewWriter(data, tail, 0), ring.NewReader(data, tail, 0)
}

func newRingFixture(t *testing.T) *ringFixture {
	s := &ringFixture{fixture: newFixture(t, param.Setting{Name: "wait", Value: "spin"}), t: t, rings: btl.Rings{Peer: new(btl.RingFlags)}}
	s.in, s.rings.In = newRing()
	s.rings.Out, s.out = newRing()
	s.layer.Engine.Do(func() { s.world.peer(1).in, s.world.peer(1).out = &s.rings, &s.rings })
	return s
}

func (s *ringFixture) write(h wire.Header, payload string) {
	require.True(s.t, s.in.Write(ring.Frame, frame(h, payload), nil))
}

// read returns what the layer has written to the ring since the last time.
func (s *ringFixture) read() (headers []wire.Header) {
	for record := s.out.PeekKind(ring.Frame); record != nil; record = s.out.PeekKind(ring.Frame) {
		var h wire.Header
		_, err := h.Parse(record)
		require.NoError(s.t, err)
		headers = append(headers, h)
		s.out.Release()
	}
	return headers
}

// tryRecv is TryRecv, once the engine lets it look at the ring. It tries twice, since a poll may be due.
func (s *ringFixture) tryRecv(tag int, buf []byte) (status core.Status, ok bool) {
	s.layer.Engine.Lock()
	defer s.layer.Engine.Unlock()
	for try := 0; try < 2 && !ok; try++ {
		for !s.layer.Engine.Patient() || s.layer.Busy() {
			require.NoError(s.t, s.ctx.Err())
			s.layer.Engine.Spun(0) // impatience lasts for a number of waits
			s.layer.Engine.PollBetween()
		}
		status, ok = s.world.recvNow(1, tag, buf)
	}
	return status, ok
}

func TestASynchronousMessageIsTakenFromTheRingOnlyIfItFits(t *testing.T) {
	s, buf := newRingFixture(t), []byte("....")
	s.write(wire.Header{Kind: wire.Sync, Tag: 1, Send: 9}, "abc")
	for tag, room := range map[int]int{1: 2, 2: 4} {
		_, ok := s.tryRecv(tag, buf[:room])
		require.False(t, ok)
	}
	assert.Equal(t, "....", string(buf))
	assert.Empty(t, s.read())

	status, ok := s.tryRecv(core.AnyTag, buf)
	require.True(t, ok)
	assert.Equal(t, core.Status{Source: 1, Tag: 1, Len: 3}, status)
	assert.Equal(t, "abc.", string(buf))
	assert.Equal(t, []wire.Header{{Kind: wire.Finish, Send: 9}}, s.read())
	assert.Equal(t, s.world.Peer(1).Held, s.world.Peer(1).Owed(), "its credit is free again")
}

// Stop drops the messages that are kept, so one from the ring would follow a gap.
func TestNothingIsTakenFromTheRingAfterAFailure(t *testing.T) {
	for cause, fail := range map[error]func(*ringFixture){
		core.ErrClosed:  func(s *ringFixture) { s.layer.Engine.Do(func() { s.layer.Stop(core.ErrClosed) }) },
		core.ErrRevoked: func(s *ringFixture) { s.world.Fail(core.ErrRevoked) },
	} {
		s := newRingFixture(t)
		s.say(1, frame(wire.Header{Kind: wire.Eager, Tag: 1}, ""))
		s.write(wire.Header{Kind: wire.Sync, Tag: 1, Send: 9}, "")
		fail(s)
		_, ok := s.tryRecv(1, nil)
		assert.False(t, ok, cause)
		_, err := s.world.Recv(s.ctx, 1, 1, nil)
		assert.ErrorIs(t, err, cause)
		assert.Empty(t, s.read(), cause)
	}
}

func TestAControlFrameGoesToTheRingUnlessOthersWait(t *testing.T) {
	s := newRingFixture(t)
	answer := func(send uint64) []wire.Header {
		h := s.world.Irecv(1, 1, nil)
		heard := s.say(1, frame(wire.Header{Kind: wire.Sync, Tag: 1, Send: send}, ""))
		require.False(t, h.Pending())
		return heard
	}
	assert.Empty(t, answer(1))
	assert.Equal(t, []wire.Header{{Kind: wire.Finish, Send: 1}}, s.read())

	s.layer.Engine.Do(func() { s.rings.Ending, s.links[1].full = true, func() bool { return true } })
	assert.Empty(t, answer(2))
	s.layer.Engine.Do(func() { s.rings.Ending = false })
	assert.Empty(t, answer(3))
	s.layer.Engine.Do(func() { s.links[1].full = nil })
	assert.Equal(t, []wire.Header{{Kind: wire.Finish, Send: 2}, {Kind: wire.Finish, Send: 3}}, s.say(1))
	assert.Empty(t, s.read())
}

func TestABatchLeavesTheMessageThatFollowsAMatch(t *testing.T) {
	s := newRingFixture(t)
	s.say(1, frame(wire.Header{Kind: wire.Eager, Tag: 9}, "")) // which gives the link its communicator
	receives := [...]request.Handle{s.world.Irecv(1, 2, nil), s.world.Irecv(1, 3, nil)}
	for tag := range 6 {
		s.write(wire.Header{Kind: wire.Eager, Tag: tag}, "")
	}
	var counts [2]int
	s.layer.Engine.Do(func() {
		for i := range counts {
			counts[i] = s.links[1].sink.(btl.RingSink).DeliverBatch(&s.rings, 32)
		}
	})
	assert.Equal(t, [2]int{4, 2}, counts)
	assert.False(t, receives[0].Pending() || receives[1].Pending())
	for _, tag := range []int{9, 0, 1, 4, 5} {
		status, err := s.world.Recv(s.ctx, 1, core.AnyTag, nil)
		require.NoError(t, err)
		assert.Equal(t, tag, status.Tag)
	}
}
