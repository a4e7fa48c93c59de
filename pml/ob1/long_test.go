package ob1

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/ob1/wire"
)

var longStart = frame(wire.Header{Kind: wire.Long, Tag: 1, Length: 6}, "")

func more(part string) []byte { return frame(wire.Header{Kind: wire.More}, part) }

func TestALongMessageGoesStraightIntoItsReceive(t *testing.T) {
	s, buf := newFixture(t), make([]byte, 6)
	h := s.world.Irecv(core.AnySource, 1, buf)
	s.say(1, longStart, more("abc"))
	assert.Equal(t, "abc\x00\x00\x00", string(buf))
	h.Cancel() // too late
	s.say(2, frame(wire.Header{Kind: wire.Eager, Tag: 1}, "other"))
	s.say(1, more("def"))
	status, err := h.Wait(s.ctx)
	require.NoError(t, err)
	assert.Equal(t, core.Status{Source: 1, Tag: 1, Len: 6}, status)
	assert.Equal(t, "abcdef", string(buf))
	assert.Equal(t, s.world.Peer(1).Held, s.world.Peer(1).Owed(), "its credit is free again")
}

func TestALongMessageIsTruncated(t *testing.T) {
	s, memory := newFixture(t), []byte("......")
	h := s.world.Irecv(1, 1, memory[:3])
	s.say(1, longStart, more("ab"), more("cd"), more("ef"))
	status, err := h.Wait(s.ctx)
	require.ErrorIs(t, err, core.ErrTruncated)
	assert.Equal(t, 6, status.Len)
	assert.Equal(t, "abc...", string(memory))
}

func TestALongMessageThatBreaksOffFailsItsReceive(t *testing.T) {
	s := newFixture(t)
	h := s.world.Irecv(core.AnySource, 1, make([]byte, 6))
	s.say(1, longStart, more("abc"))
	s.layer.Engine.Do(s.links[1].Shutdown)
	_, err := h.Wait(s.ctx)
	require.ErrorIs(t, err, core.ErrProcFailed)
}

// placement plays messages through a tuner, and returns the share that went the slower protocol.
func placement(c *tuner, pipelineTakes, rendezvousTakes time.Duration) float64 {
	const messages = 8 * trialEvery
	took, slower := [...]time.Duration{pipelineTakes, rendezvousTakes}, 0
	for n := range messages {
		w, timed := c.next()
		if took[w] > took[1-w] {
			slower++
		}
		if interrupted := n%(25*timedEvery) < timedEvery; timed && interrupted {
			c.record(w, 64<<10, time.Millisecond)
		} else if timed {
			c.record(w, 64<<10, took[w])
		}
	}
	return float64(slower) / messages
}

func TestATunerFollowsThePlacement(t *testing.T) {
	var c tuner
	for range 2 {
		assert.Less(t, placement(&c, 4*time.Microsecond, 7*time.Microsecond), 0.15, "moving near")
		assert.Less(t, placement(&c, 4*time.Microsecond, 7*time.Microsecond), 0.01, "staying near")
		assert.Less(t, placement(&c, 16*time.Microsecond, 8*time.Microsecond), 0.15, "moving far")
		assert.Less(t, placement(&c, 16*time.Microsecond, 8*time.Microsecond), 0.01, "staying far")
	}
}

func TestAProtocolThatIsAlwaysFarSlowerIsSeldomTried(t *testing.T) {
	var c tuner
	for range 8 {
		placement(&c, time.Millisecond, 8*time.Microsecond)
	}
	assert.Less(t, placement(&c, time.Millisecond, 8*time.Microsecond), 0.001)
}
