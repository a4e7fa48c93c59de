//go:build verbs && linux && cgo

package verbs

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl/verbs/internal/plan"
	"github.com/volley/volley/internal/testing/testenv"
)

// A peer that is out of receive buffers, and is not polled, leaves requests unfinished for ever, as a silent one does for a while.
func TestSilentPeersTakeNothingFromAHealthyOne(t *testing.T) {
	p := connectPair(t, "verbs_buffers=32").withCosts(1000)
	healthy, d := p.a.link, p.a.link.device
	var silent []*link
	for rank := range 7 {
		silent = append(silent, p.connect(p.a, p.open(2+rank, "verbs_buffers=8")))
	}
	p.a.link = healthy
	fill := func(size int) {
		for _, l := range silent {
			l.granted, l.credits = 1000, 500
			for l.Send(nil, make([]byte, size)) {
				continue
			}
		}
	}
	for _, size := range []int{1024, 8} {
		for range 3 {
			p.until(func() bool { fill(size); return d.growth.count == 0 }, p.a)
		}
		want := p.b.frames + leastSends
		p.until(func() bool { return healthy.canSend(plan.BufferSize) })
		for range leastSends {
			p.until(func() bool { return healthy.Send(nil, make([]byte, 1024)) }, p.a)
		}
		p.until(func() bool { return p.b.frames == want })
		payload := testenv.Noise(size, 100_000)
		require.True(t, bytes.Equal(payload, p.stream(payload)))
	}
	for _, l := range silent {
		assert.Equal(t, open, l.state)
		assert.Positive(t, l.borrowed)
	}
	assert.LessOrEqual(t, len(d.buffers), d.sizes.Receives+d.sizes.Sends+(len(silent)+2)*slabSize, "the pool grows at most once for each link")
}

func TestTheReceiveQueueGrowsWithPeersAndWithTheirBursts(t *testing.T) {
	const peers = 6
	p := connectPair(t, "verbs_buffers=8")
	hub, all := p.open(2, "verbs_buffers=16"), []*end{}
	d := hub.devices[0]
	require.Equal(t, 16, d.receives)
	for rank := range peers {
		all = append(all, p.open(3+rank, "verbs_buffers=64"))
		p.connect(all[rank], hub)
	}
	p.until(func() bool { return d.receives == peers*leastReceives }, hub)

	p.until(func() bool {
		if d.receives == peers*d.sizes.Window {
			return true
		}
		for _, e := range all {
			for e.Poll(true); e.link.Send(nil, []byte{1}); {
				continue
			}
		}
		return false
	}, hub)
}
