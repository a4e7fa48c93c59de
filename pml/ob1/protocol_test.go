package ob1

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// firstID is what a peer's first send, and its first receive, are called.
const firstID = 1 << 32

// A busyFixture has one of each kind of operation pending with rank 1.
type busyFixture struct {
	*fixture
	memory  []byte // the receive's buffer, and a guard after it
	pending []request.Handle
}

func newBusyFixture(t testing.TB) *busyFixture {
	s := &busyFixture{fixture: newFixture(t), memory: make([]byte, 1000)}
	s.pending = []request.Handle{
		s.world.Isend(1, 1, make([]byte, 500), false),
		s.world.Irecv(1, 2, s.memory[:500]),
		s.world.Irecv(1, 3, nil),
	}
	answers := s.say(1, frame(wire.Header{Kind: wire.Announce, Tag: 2, Length: 500, Send: 9}, ""))
	require.Equal(t, []wire.Header{
		{Kind: wire.Announce, Tag: 1, Length: 500, Send: firstID},
		{Kind: wire.Accept, Length: 500, Send: 9, Receive: firstID},
	}, answers)
	return s
}

// checkUnharmed shows that whatever rank 1 did cost nothing but rank 1.
func (s *busyFixture) checkUnharmed(t testing.TB) {
	assert.Equal(t, make([]byte, 500), s.memory[500:])
	s.say(2, frame(wire.Header{Kind: wire.Eager, Tag: 5}, "fine"))
	buf := make([]byte, 4)
	_, err := s.world.Recv(s.ctx, 2, 5, buf)
	require.NoError(t, err)
	assert.Equal(t, "fine", string(buf))
}

var corruptions = map[string][][]byte{
	"a bounce buffer on a link without any": {frame(wire.Header{Kind: wire.Long, Length: 1}, ""), frame(wire.Header{Kind: wire.Bounce, Length: 1}, "")},
	"unknown kind":                          {{byte(bml.OB1) + 31}},
	"unknown client":                        {{0xff}},
	"empty frame":                           {{}},
	"short header":                          {{byte(wire.Eager), 0, 0}},
	"tag too high":                          {frame(wire.Header{Kind: wire.Eager, Tag: core.MaxTag + 1}, "")},
	"over budget":                           {frame(wire.Header{Kind: wire.Long, Length: 1 << 40}, "")},
	"unpromised more":                       {frame(wire.Header{Kind: wire.More}, "x")},
	"too much more":                         {frame(wire.Header{Kind: wire.Long, Length: 1}, ""), frame(wire.Header{Kind: wire.More}, "xx")},
	"nested message":                        {frame(wire.Header{Kind: wire.Long, Length: 1}, ""), frame(wire.Header{Kind: wire.Eager, Tag: 3}, "")},
	"id reused":                             {frame(wire.Header{Kind: wire.Sync, Send: 4}, ""), frame(wire.Header{Kind: wire.Sync, Send: 4}, "")},
	"long key":                              {frame(wire.Header{Kind: wire.Announce, Send: 4}, strings.Repeat("k", 65))},
	"stale send":                            {frame(wire.Header{Kind: wire.Finish, Send: 3 << 32}, "")},
	"accepts too much":                      {frame(wire.Header{Kind: wire.Accept, Send: firstID, Length: 501}, "")},
	"unasked withdrawn":                     {frame(wire.Header{Kind: wire.Withdrawn, Send: firstID}, "")},
	"stale receive":                         {frame(wire.Header{Kind: wire.Data, Receive: 3 << 32}, "x")},
	"past the buffer":                       {frame(wire.Header{Kind: wire.Data, Receive: firstID, Offset: 499}, "xx")},
	"supplies another length":               {frame(wire.Header{Kind: wire.Announce, Length: 2, Send: 4}, ""), frame(wire.Header{Kind: wire.Supply, Send: 4}, "x")},
	"supplies what has come":                {frame(wire.Header{Kind: wire.Sync, Send: 4}, "x"), frame(wire.Header{Kind: wire.Supply, Send: 4}, "x")},
	"supplies over budget":                  {frame(wire.Header{Kind: wire.Supply, Send: 4}, strings.Repeat("x", testBudget))},
	"invented credit":                       {frame(wire.Header{Kind: wire.Credit, Length: 1}, "")},
}

func TestACorruptFrameCostsOnlyItsSender(t *testing.T) {
	for name, frames := range corruptions {
		t.Run(name, func(t *testing.T) {
			s := newBusyFixture(t)
			s.say(1, frames...)
			for _, h := range s.pending {
				_, err := h.Wait(s.ctx)
				require.ErrorIs(t, err, core.ErrProcFailed)
			}
			s.checkUnharmed(t)
		})
	}
}

func FuzzFrames(f *testing.F) {
	separator := []byte("\xfe\xed")
	for _, frames := range corruptions {
		f.Add(bytes.Join(frames, separator))
	}
	f.Add(frame(wire.Header{Kind: wire.Accept, Send: firstID, Length: 500}, ""))
	f.Fuzz(func(t *testing.T, script []byte) {
		s := newBusyFixture(t)
		s.say(1, bytes.Split(script, separator)...)
		s.checkUnharmed(t)
	})
}

func TestMessagesWaitForTheirCommunicator(t *testing.T) {
	s := newFixture(t)
	made := s.layer.ExpectComm(77)
	answers := s.say(2,
		frame(wire.Header{Kind: wire.Eager, Context: 77, Tag: 1}, "a"),
		frame(wire.Header{Kind: wire.Sync, Context: 77, Tag: 1, Send: 5}, "withdrawn"),
		frame(wire.Header{Kind: wire.Withdraw, Send: 5}, ""),
		frame(wire.Header{Kind: wire.Long, Context: 77, Tag: 1, Length: 2}, ""),
		frame(wire.Header{Kind: wire.More}, "b"))
	assert.Equal(t, []wire.Header{{Kind: wire.Withdrawn, Send: 5}}, answers)
	late := s.layer.NewComm(77, core.Range(core.Name{}, 3), 0)
	made()
	s.say(2, frame(wire.Header{Kind: wire.More}, "c"))
	for _, want := range []string{"a", "bc"} {
		buf := make([]byte, 9)
		status, err := late.Recv(s.ctx, core.AnySource, 1, buf)
		require.NoError(t, err)
		assert.Equal(t, core.Status{Source: 2, Tag: 1, Len: len(want)}, status)
		assert.Equal(t, want, string(buf[:status.Len]))
	}
}

func TestALongNoticeGoesInParts(t *testing.T) {
	s := newFixture(t)
	s.world.Warm(0) // so that every poll looks at the loopback
	long := bytes.Repeat([]byte("0123456789"), 1000)
	s.layer.Notify(core.Name{}, long)
	s.layer.Notify(core.Name{}, []byte("short"))
	s.say(1)
	s.layer.Engine.Do(func() { assert.Equal(t, [][]byte{long, []byte("short")}, s.notices) })
}

func TestPastItsCreditASenderAnnounces(t *testing.T) {
	s := newFixture(t)
	affordable := testBudget / base.Cost(0)
	for range affordable + 1 {
		s.world.Isend(1, 0, nil, false)
	}
	frames := s.say(1, frame(wire.Header{Kind: wire.Credit, Length: 2 * base.Cost(0)}, ""))
	assert.Equal(t, wire.Eager, frames[affordable-1].Kind)
	assert.Equal(t, wire.Announce, frames[affordable].Kind)
	assert.Equal(t, []wire.Header{{Kind: wire.Supply, Send: firstID}}, frames[affordable+1:])
	s.world.Isend(1, 0, nil, false)
	assert.Equal(t, []wire.Header{{Kind: wire.Eager}}, s.say(1))
}

func TestAControlFrameWaitsForRoom(t *testing.T) {
	s := newFixture(t)
	s.layer.Engine.Do(func() { s.links[1].full = func() bool { return true } })
	s.say(1, frame(wire.Header{Kind: wire.Sync, Send: 5}, ""))
	_, err := s.world.Recv(s.ctx, 1, 0, nil)
	require.NoError(t, err)
	assert.Empty(t, s.say(1))
	s.layer.Engine.Do(func() { s.links[1].full = nil })
	assert.Equal(t, []wire.Header{{Kind: wire.Finish, Send: 5}}, s.say(1))
}

func TestNoQueuedSendStartsOnceItsCommunicatorHasFailed(t *testing.T) {
	s := newFixture(t)
	s.layer.Engine.Do(func() { s.links[1].full = func() bool { return s.world.Err == nil } })
	sends := []request.Handle{s.world.Isend(1, 0, nil, false), s.world.Isend(1, 0, nil, false)}
	s.world.Fail(core.ErrRevoked)
	for _, h := range sends {
		_, err := h.Wait(s.ctx)
		require.ErrorIs(t, err, core.ErrRevoked)
	}
	assert.Empty(t, s.say(1))
}
