package ob1

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/ob1/wire"
)

func TestInspectListsWhatIsPendingAndHeld(t *testing.T) {
	s := newFixture(t)
	defer s.layer.ExpectComm(8)()
	s.say(1,
		frame(wire.Header{Kind: wire.Eager, Tag: 1}, "held"),
		frame(wire.Header{Kind: wire.Announce, Tag: 2, Length: 5000, Send: 1}, ""),
		frame(wire.Header{Kind: wire.Announce, Tag: 3, Length: 6000, Send: 2}, ""),
		frame(wire.Header{Kind: wire.Eager, Tag: 4, Context: 8}, "early"))
	s.world.Irecv(core.AnySource, 3, make([]byte, 7000))
	s.world.Irecv(core.AnySource, 5, make([]byte, 10))
	s.world.Isend(2, 6, make([]byte, 200), false)
	s.layer.Engine.Do(func() { s.links[2].full = func() bool { return true } })
	s.world.Isend(2, 7, make([]byte, 20), false)

	var items []core.Item
	usage := s.layer.Inspect(func(item core.Item) { items = append(items, item) })
	one, two := core.Name{Rank: 1}, core.Name{Rank: 2}
	assert.ElementsMatch(t, []core.Item{
		{Kind: core.HeldMessage, Rank: 1, Peer: one, Tag: 1, Len: 4},
		{Kind: core.HeldMessage, Rank: 1, Peer: one, Tag: 2, Len: 5000},
		{Kind: core.HeldMessage, Context: 8, Rank: core.ProcNull, Peer: one, Tag: 4, Len: 5},
		{Kind: core.PendingRecv, Stage: core.Moving, Rank: 1, Peer: one, Tag: 3, Len: 6000},
		{Kind: core.PendingRecv, Rank: core.AnySource, Tag: 5, Len: 10},
		{Kind: core.PendingSend, Rank: 2, Peer: two, Tag: 6, Len: 200},
		{Kind: core.PendingSend, Stage: core.Queued, Rank: 2, Peer: two, Tag: 7, Len: 20},
	}, items)
	assert.Equal(t, core.Usage{Endpoints: 2, UnexpectedBytes: 9}, usage)
	assert.Equal(t, usage, s.layer.Inspect(nil))
}
