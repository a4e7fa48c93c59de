package check

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// The ends count transfers differently, so each gets other data than it expects.
func TestEveryKindOfTransferIsVerified(t *testing.T) {
	testenv.Watchdog(t)
	volleytest.Run(t, 2, func(ctx context.Context, p *volley.Process) error {
		rank := p.World().Rank()
		x := &exchange{process: p, order: order{Peer: 1 - rank}, buffers: newBuffers(p), serial: rank, watchdog: time.NewTimer(0)}
		if err := x.join(ctx); err != nil {
			return err
		}
		w, err := x.comm.NewWindow(ctx, 4096)
		if err != nil {
			return err
		}
		w.Local()[counterOffset] = 1
		for _, c := range []struct {
			step string
			do   func() error
		}{
			{"a message of 65536 bytes in a reused buffer", func() error { return x.measure(ctx) }},
			{"a message of 1 bytes in a fresh buffer", func() error { return x.checkMessages(ctx) }},
			{"a Put of 9 bytes from memory from Alloc", func() error { return x.put(ctx, w, allocated, 9) }},
			{"a Get of 9 bytes into a reused buffer", func() error { return x.get(ctx, w, reused, 9) }},
			{"a FetchAdd", func() error { return x.update(ctx, w) }},
		} {
			x.end.Fault = nil
			if err := c.do(); err != nil {
				return err
			}
			if assert.NotNil(t, x.end.Fault, c.step) {
				assert.Equal(t, Fault{Wrong, c.step, x.end.Fault.Error}, *x.end.Fault)
			}
		}
		return w.Free(ctx)
	})
}

func TestAHungPairLeavesItsRanksFitForTheNext(t *testing.T) {
	testenv.Watchdog(t)
	volleytest.Run(t, 3, func(ctx context.Context, p *volley.Process) error {
		rank, spare := p.World().Rank(), make(chan *buffers, 1)
		if rank == 0 {
			fault := supervise(ctx, p, order{Peer: 2, Limit: 50 * time.Millisecond}, spare).Fault // rank 2 never comes
			if assert.NotNil(t, fault) {
				assert.Equal(t, Hung, fault.Verdict)
			}
		}
		if rank < 2 {
			assert.Nil(t, supervise(ctx, p, order{Peer: 1 - rank, Tag: 1, Limit: testenv.Patience}, spare).Fault)
		}
		return p.World().Barrier(ctx)
	})
}

func TestABadHostGetsLessTimeUntilAPairGoesWell(t *testing.T) {
	c := newCoordinator(nil, layoutWith(4, 4), Options{FailureTimeout: 10 * time.Second}, map[int]error{})
	after := func(v Verdict, partner int) time.Duration {
		c.countStreaks([]Pair{{Verdict: v, Ends: [2]End{{Rank: 0}, {Rank: partner}}}})
		o, _ := c.orderFor([2]int{0, 3}, false)
		return o.Limit
	}
	assert.Equal(t, []time.Duration{c.limit(), c.limit() / 10, c.limit()}, []time.Duration{after(Hung, 1), after(Hung, 2), after(OK, 3)})
}

func TestOnlyAHostFarSlowerThanTheOthersIsAbridged(t *testing.T) {
	crawling := func(p *Pair) { p.Ends[0].Bandwidth = 3 }
	abridged := func(m model) bool {
		c := newCoordinator(nil, layoutWith(4, 4), Options{}, map[int]error{})
		rounds := c.layout.rounds()
		c.countStreaks(m.measure(rounds[0]))
		c.countStreaks(m.measure(rounds[1]))
		o, _ := c.orderFor([2]int{0, 2}, false)
		return o.Abridged
	}
	assert.True(t, abridged(spoil(crawling, 2)))
	assert.False(t, abridged(spoil(crawling, 3)))
	assert.False(t, abridged(crawling))
}
