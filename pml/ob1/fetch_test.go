package ob1

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/ob1/wire"
)

// A slowGetter is a link to rank 1 whose gets the test completes.
type slowGetter struct {
	*fixture
	btl.Getter // only Get is called
	link       *link
	gets       []btl.Completion
	sends      uint64
}

func newSlowGetter(t *testing.T) *slowGetter {
	s := &slowGetter{fixture: newFixture(t)}
	s.say(1, frame(wire.Header{Kind: wire.Announce, Tag: 9, Length: 1, Send: 99}, ""))
	s.layer.Engine.Do(func() {
		m, err := s.world.Find(1, 9)
		require.NoError(t, err)
		s.link = m.Protocol.(*message).link
		s.link.getter, s.link.slow = s, s
	})
	return s
}

func (*slowGetter) RingCompetes(_, _ []byte) bool { return true }

func (s *slowGetter) Get(_, _ []byte, done btl.Completion) bool {
	s.gets = append(s.gets, done)
	return true
}

// announce starts a message of three bytes, and returns its receive and the layer's answers.
func (s *slowGetter) announce() (request.Handle, []wire.Header) {
	s.sends++
	h := s.world.Irecv(1, 1, make([]byte, 3))
	return h, s.say(1, frame(wire.Header{Kind: wire.Announce, Tag: 1, Length: 3, Send: s.sends}, "key"))
}

// complete ends the oldest get, and returns the layer's answer.
func (s *slowGetter) complete(t *testing.T, err error) wire.Header {
	require.NotEmpty(t, s.gets)
	s.layer.Engine.Do(func() { s.gets[0].Complete(err) })
	s.gets = s.gets[1:]
	answers := s.say(1)
	require.Len(t, answers, 1)
	return answers[0]
}

func TestMessagesThatMoveTogetherAreFetchedAlike(t *testing.T) {
	s := newSlowGetter(t)
	for range 2 { // the first two runs are gets, however long they are
		for range 3 {
			_, answers := s.announce()
			require.Empty(t, answers)
		}
		for range 3 {
			require.Equal(t, wire.Finish, s.complete(t, nil).Kind)
		}
	}
	for range 3 {
		_, answers := s.announce()
		require.Len(t, answers, 1)
		assert.Equal(t, wire.Accept, answers[0].Kind)
	}
	assert.Empty(t, s.gets)
}

func TestARunEndsHoweverItsMessagesDo(t *testing.T) {
	s := newSlowGetter(t)
	h, _ := s.announce()
	accept := s.complete(t, errors.New("refused"))
	require.Equal(t, wire.Accept, accept.Kind)
	assert.Equal(t, 1, s.link.fetching.moving)
	s.say(1, frame(wire.Header{Kind: wire.Data, Receive: accept.Receive}, "abc"))
	_, err := h.Wait(s.ctx)
	require.NoError(t, err)
	assert.Zero(t, s.link.fetching.moving)

	h, _ = s.announce()
	s.complete(t, errors.New("refused"))
	s.say(1, nil) // an empty frame, which breaks the link
	_, err = h.Wait(s.ctx)
	require.ErrorIs(t, err, core.ErrProcFailed)
	assert.Zero(t, s.link.fetching.moving)
}

func TestAStreamThatNeverDrainsTriesBothProtocols(t *testing.T) {
	const length = 1 << 20
	var r fetchRun
	used := map[protocol]int{r.join(length): 1}
	for range 4 * longestRun {
		used[r.join(length)]++
		r.leave(length)
	}
	assert.Len(t, used, 2)
}
