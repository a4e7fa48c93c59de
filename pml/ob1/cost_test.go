package ob1

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/pml/ob1/wire"
)

// The other communicator and the other send are nil, so a call that went through all would panic.
func TestCallsLeaveUnrelatedStateAlone(t *testing.T) {
	s := newFixture(t)
	c, memory := s.layer.NewComm(8, s.world.Group, 0), make([]byte, 3)
	uses := func(memory []byte) (used bool) {
		s.layer.Engine.Do(func() { used = s.layer.Uses(memory) })
		return used
	}
	require.False(t, uses(memory))
	var other uint64
	s.layer.Engine.Do(func() { s.layer.Comms[16], other = nil, s.world.Peer(1).Sends.Add(nil) })
	defer s.layer.Engine.Do(func() {
		delete(s.layer.Comms, 16)
		s.world.Peer(1).Sends.Remove(other)
	})

	require.NoError(t, c.Drain(testenv.Ended()))
	c.Isend(1, 0, memory[:1], true)
	c.Irecv(2, 0, memory[1:2])
	s.say(1, frame(wire.Header{Kind: wire.Eager}, "held"))
	assert.Equal(t, []bool{true, true, false}, []bool{uses(memory[:1]), uses(memory[1:2]), uses(memory[2:])})
	assert.Equal(t, core.Usage{Endpoints: 2, UnexpectedBytes: 4}, s.layer.Inspect(nil))
	assert.Equal(t, []int{1, 2}, c.Awaited())
	c.Withdraw(2, core.AnyTag)
	assert.Equal(t, []int{1}, c.Awaited())
	require.Error(t, c.Drain(testenv.Ended()))
	c.Free()
	assert.Equal(t, []bool{true, false}, []bool{uses(memory[:1]), uses(memory[1:2])})
}

func TestOperationsThatOutliveTheirCommunicatorStillUseTheirBuffers(t *testing.T) {
	s := newFixture(t)
	c, out, in := s.layer.NewComm(8, s.world.Group, 0), make([]byte, 500), make([]byte, 1)
	uses := func() (used [2]bool) {
		s.layer.Engine.Do(func() { used = [2]bool{s.layer.Uses(out), s.layer.Uses(in)} })
		return used
	}
	c.Irecv(1, 0, in)
	s.say(1, frame(wire.Header{Kind: wire.Announce, Context: 8, Length: 1, Send: 1}, ""))
	require.Error(t, c.Drain(testenv.Ended()), "a receive has matched, and waits for its payload")
	c.Isend(1, 0, out, false)
	c.Free()
	assert.Equal(t, [2]bool{true, true}, uses())
	s.say(1, frame(wire.Header{Kind: wire.Withdrawn, Send: firstID}, ""), frame(wire.Header{Kind: wire.Data, Receive: firstID}, "x"))
	assert.Equal(t, [2]bool{}, uses())
	assert.NoError(t, c.Drain(testenv.Ended()))
}

func TestAMessageThatCameBeforeItsCommunicatorCountsOnce(t *testing.T) {
	s := newFixture(t)
	defer s.layer.ExpectComm(8)()
	s.say(1, frame(wire.Header{Kind: wire.Eager, Context: 8}, "early"))
	c := s.layer.NewComm(8, s.world.Group, 0)
	assert.Equal(t, 5, s.layer.Inspect(nil).UnexpectedBytes)
	c.Free()
	assert.Zero(t, s.layer.Inspect(nil).UnexpectedBytes)
}
