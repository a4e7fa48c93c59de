package core

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"
)

// Patience is how long one call of Close waits for its peers. All its stages spend from the same timeout. It counts its own
// steps and not time, so a pause of this process is held against nobody. One goroutine uses it.
type Patience struct {
	// GiveUp ends all waiting.
	GiveUp context.Context
	// Timeout is for all peers together, except those that Unlimited names.
	Timeout   time.Duration
	Unlimited func(Name) bool

	spent   time.Duration
	stalled bool // the network has held up a late peer
}

// Late maps the peers that a stage waits for to whether the network is holding each up.
type Late map[Name]bool

const (
	// longestStep is also the least that a stage waits, so that peers which answer at once see this process close in order.
	longestStep = 100 * time.Millisecond
	// retransmitTime covers the wait for TCP to try again, in both directions, after an outage.
	retransmitTime = 2500 * time.Millisecond
)

// Await is one stage. It returns once late is empty, or returns the peers that it gives up on. pause returns when its
// context ends, and sooner if late may have become empty.
func (p *Patience) Await(late func() Late, pause func(context.Context)) (givenUp []Name) {
	step := min(p.Timeout/10, longestStep)
	for waited, peers := time.Duration(0), late(); len(peers) > 0; waited, p.spent = waited+step, p.spent+step {
		if !p.lasts(peers, waited) {
			return slices.SortedFunc(maps.Keys(peers), CompareNames)
		}
		ctx, cancel := context.WithTimeout(context.Background(), step)
		for ; len(peers) > 0 && ctx.Err() == nil; peers = late() {
			pause(ctx)
		}
		cancel()
		if len(peers) == 0 {
			break
		}
	}
	return nil
}

func (p *Patience) lasts(peers Late, waited time.Duration) bool {
	if waited < longestStep || p.GiveUp.Err() != nil {
		return waited < longestStep
	}
	unlimited := false
	for name, stalled := range peers {
		unlimited, p.stalled = unlimited || p.Unlimited(name), p.stalled || stalled
	}
	margin := p.Timeout / 10
	limit := p.Timeout + margin
	if p.stalled {
		limit += max(margin, retransmitTime)
	}
	return unlimited || p.spent < limit || waited < margin
}

// AwaitSignal is Await for one peer, which is late until done says otherwise. It looks again after each signal, and reports
// whether the peer was in time.
func AwaitSignal[T any](p *Patience, peer Name, signal <-chan T, done func(signalled bool) bool) bool {
	signalled := false
	late := func() Late {
		if done(signalled) {
			return nil
		}
		return Late{peer: false}
	}
	return p.Await(late, func(ctx context.Context) {
		select {
		case <-signal:
			signalled = true
		case <-ctx.Done():
		}
	}) == nil
}

// Err says why Await has given up.
func (p *Patience) Err() error {
	if p.GiveUp.Err() != nil {
		return context.Cause(p.GiveUp)
	}
	return fmt.Errorf("%w after %v (failure_timeout)", os.ErrDeadlineExceeded, p.Timeout)
}
