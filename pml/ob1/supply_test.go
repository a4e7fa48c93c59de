package ob1

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base"
	"github.com/volley/volley/pml/ob1/wire"
)

// newSpentFixture has no credit left with rank 1.
func newSpentFixture(t *testing.T) *fixture {
	s := newFixture(t)
	for range testBudget / base.Cost(0) {
		s.world.Isend(1, 0, nil, false)
	}
	s.say(1)
	return s
}

func credit(amount int) []byte { return frame(wire.Header{Kind: wire.Credit, Length: amount}, "") }

func TestCreditGoesToTheOldestSendsThatStillWantIt(t *testing.T) {
	s := newSpentFixture(t)
	const synchronous, accepted, finished, long, first, second, third = 0, 1, 2, 3, 4, 5, 6
	for i := range third + 1 {
		size := map[bool]int{false: 10, true: 500}[i == long]
		s.world.Isend(1, 0, make([]byte, size), i == synchronous)
	}
	s.say(1, frame(wire.Header{Kind: wire.Finish, Send: firstID + finished}, ""))
	s.layer.Engine.Do(func() { s.links[1].full = func() bool { return true } })
	assert.Empty(t, s.say(1, frame(wire.Header{Kind: wire.Accept, Send: firstID + accepted, Length: 10}, ""), credit(3*base.Cost(10)-1)))
	s.layer.Engine.Do(func() { s.links[1].full = nil })
	assert.Equal(t, []wire.Header{{Kind: wire.Supply, Send: firstID + first}, {Kind: wire.Supply, Send: firstID + second}, {Kind: wire.Data}}, s.say(1))

	s.layer.Engine.Do(func() { s.links[1].full = func() bool { return true } })
	assert.Empty(t, s.say(1, credit(1)))
	s.layer.Engine.Do(func() { s.links[1].full = nil })
	assert.Equal(t, []wire.Header{{Kind: wire.Supply, Send: firstID + third}}, s.say(1), "it waits for room")
}

func TestASenderWithoutCreditSeldomPolls(t *testing.T) {
	s := newSpentFixture(t)
	polls := func() uint64 {
		s.layer.Engine.Lock()
		defer s.layer.Engine.Unlock()
		return s.layer.Polls
	}
	const sends = 10 * sendsPerPoll
	before := polls()
	for range sends {
		s.world.Isend(1, 0, nil, false)
	}
	assert.Less(t, int(polls()-before), sends/4) // the background goroutine makes a few
}

func TestASuppliedMessageKeepsItsPlaceAndNeedsNoRoundTrip(t *testing.T) {
	s := newFixture(t)
	first := "longer than the storage that an announcement has"
	assert.Equal(t, []wire.Header{{Kind: wire.Finish, Send: 7}}, s.say(1,
		frame(wire.Header{Kind: wire.Announce, Length: len(first), Send: 7}, ""),
		frame(wire.Header{Kind: wire.Eager}, "second"),
		frame(wire.Header{Kind: wire.Supply, Send: 7}, first),
		frame(wire.Header{Kind: wire.Withdraw, Send: 7}, "")))
	assert.Equal(t, len(first+"second"), s.layer.Inspect(nil).UnexpectedBytes)
	for _, want := range []string{first, "second"} {
		buf := make([]byte, 100)
		status, err := s.world.Recv(s.ctx, 1, core.AnyTag, buf)
		require.NoError(t, err)
		assert.Equal(t, want, string(buf[:status.Len]))
	}
	assert.Empty(t, s.say(1))
	assert.Zero(t, s.layer.Inspect(nil).UnexpectedBytes)
}

func TestASupplyThatCrossesItsAnswerCostsNoCredit(t *testing.T) {
	s := newFixture(t)
	for send := range uint64(2 * testBudget / base.Cost(1)) {
		buf := make([]byte, 1)
		receive := s.world.Irecv(1, 0, buf)
		accept := s.say(1, frame(wire.Header{Kind: wire.Announce, Length: 1, Send: send + 1}, ""))[0]
		s.say(1, frame(wire.Header{Kind: wire.Supply, Send: send + 1}, "x"), frame(wire.Header{Kind: wire.Data, Receive: accept.Receive}, "x"))
		_, err := receive.Wait(s.ctx)
		require.NoError(t, err)
		require.Equal(t, "x", string(buf))
	}
}
