package notice

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/secure"
)

// A privatePair is two ranks, whose notices wait until the test carries them.
type privatePair struct {
	t        *testing.T
	channels [2]*PrivateChannel
	sent     [2][][]byte
	handled  [2][]string
}

func newPrivatePair(t *testing.T) *privatePair {
	p := &privatePair{t: t}
	t.Cleanup(func() { goleak.VerifyNone(t) })
	for rank := range 2 {
		d := NewDispatcher(func(_ core.Name, notice []byte) { p.sent[rank] = append(p.sent[rank], notice) })
		c := Private(d.Channel(1, core.Range(core.Name{}, 2)), rank, func(_ context.Context, _ core.Name, role secure.Role) (*secure.Tunnel, error) {
			return new(secure.Key).Tunnel(role, []byte("the job's secret")), nil
		})
		c.Open(func(_ int, n Notice) { p.handled[rank] = append(p.handled[rank], string(n.Body)) })
		p.channels[rank] = c
		t.Cleanup(c.Close)
	}
	return p
}

func (p *privatePair) say(rank int, text string) {
	p.channels[rank].Send(1-rank, Notice{Kind: FirstKind, Body: []byte(text)})
}

// carry delivers a rank's oldest notice, if it has one.
func (p *privatePair) carry(from int) {
	if len(p.sent[from]) > 0 {
		notice, to := p.sent[from][0], p.channels[1-from].channel.dispatcher
		p.sent[from] = p.sent[from][1:]
		require.False(p.t, bytes.Contains(notice, []byte("private")))
		require.NoError(p.t, to.Noticed(core.Name{Rank: from}, notice))
		to.Flush()
	}
}

func (p *privatePair) carryAll() {
	for len(p.sent[0])+len(p.sent[1]) > 0 {
		p.carry(0)
		p.carry(1)
	}
}

func TestPrivateNoticesKeepTheirOrderHoweverTunnelsCross(t *testing.T) {
	for seed := range uint64(40) {
		p, random := newPrivatePair(t), rand.New(rand.NewPCG(seed, 0))
		var want [2][]string
		for step := range 30 {
			if rank := random.IntN(2); random.IntN(3) == 0 {
				text := fmt.Sprint("private ", step)
				p.say(rank, text)
				want[1-rank] = append(want[1-rank], text)
			} else {
				p.carry(rank)
			}
		}
		p.carryAll()
		require.Equal(t, want, p.handled, "seed %d", seed)
	}
}

func TestAnAnswerNeedsNoHandshake(t *testing.T) {
	p := newPrivatePair(t)
	p.say(0, "private question")
	p.carryAll()
	p.say(1, "private answer")
	p.carry(1)
	require.Equal(t, []string{"private answer"}, p.handled[0])
}

func TestARankThatWasOutOfReachIsTriedAfresh(t *testing.T) {
	for _, helloWasLost := range []bool{true, false} {
		p := newPrivatePair(t)
		p.say(0, "private and dropped")
		if helloWasLost {
			p.sent[0] = nil
		}
		p.channels[0].Changed(1, core.Unreachable)
		p.say(0, "private and new")
		p.carryAll()
		require.Equal(t, []string{"private and new"}, p.handled[1])
	}
}

func TestHandshakesEndWithThePeerOrTheChannel(t *testing.T) {
	p := newPrivatePair(t)
	p.say(0, "private")
	p.carry(0)
	p.channels[0].Changed(1, core.Failed)
	p.channels[1].Close()
	goleak.VerifyNone(t)
}
