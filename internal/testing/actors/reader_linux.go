package actors

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/service"
)

// A Tally is what a subscription has had from one server.
type Tally struct {
	Server           uint32 // 0 until a message tells
	First, Due       uint64 // the numbers of the first and the next message
	Received, Missed uint64 // which add up to their difference, but for Latest
	Gaps             int    // not counting the one for the restart
}

// A reader is a player's subscription. It ends the process unless each message is whole, is the one that is due, and stays as it is.
type reader struct {
	subscription *service.Subscription
	policy       service.Policy

	turn  sync.Mutex // whoever calls Next holds it
	held  []byte
	label label // of that

	mu      sync.Mutex
	tallies []Tally
}

// Subscribing is the argument of Subscribe.
type Subscribing struct {
	Number int
	Policy service.Policy
}

func (p *player) Subscribe(s Subscribing, _ *None) error {
	subscription, err := p.client.Load().Subscribe(forever, topicName, s.Policy)
	p.readers.Store(s.Number, &reader{subscription: subscription, policy: s.Policy, tallies: make([]Tally, 1)})
	return err
}

func (p *player) reader(number int) *reader {
	r, _ := p.readers.Load(number)
	return r.(*reader)
}

// Reading is the argument of Read.
type Reading struct {
	Number  int
	Server  uint32 // or 0 to read until the subscription is closed
	Count   uint64 // of that one's messages
	Dawdles bool
}

func (p *player) Read(goal Reading, _ *None) error {
	r, random := p.reader(goal.Number), rand.New(rand.NewPCG(uint64(p.id), uint64(goal.Number)))
	r.turn.Lock()
	defer r.turn.Unlock()
	for goal.Server == 0 || r.label.server != goal.Server || r.label.number+1 < goal.Count {
		if err := r.next(); err != nil && goal.Server == 0 {
			return nil
		} else if err != nil {
			return err
		}
		if goal.Dawdles && random.IntN(512) == 0 {
			time.Sleep(time.Duration(random.Int64N(int64(40 * time.Millisecond))))
		}
	}
	return nil
}

// next fails only with ErrClosed.
func (r *reader) next() error {
	if r.held != nil {
		if l, err := labelOf(r.held); err != nil || l != r.label {
			must(errors.Join(fmt.Errorf("%v: message %+v has changed while it was held", r.policy, r.label), err))
		}
	}
	message, err := r.subscription.Next(forever)
	r.held = message
	if errors.Is(err, volley.ErrClosed) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if gap, ok := errors.AsType[*service.GapError](err); ok {
		err = r.countGap(*gap)
	} else if err == nil {
		err = r.count(message)
	}
	if err != nil {
		must(fmt.Errorf("%v, after %+v: %w", r.policy, r.tallies, err))
	}
	return nil
}

func (r *reader) countGap(gap service.GapError) error {
	switch t := &r.tallies[len(r.tallies)-1]; {
	case r.policy == service.Latest && gap.Missed > 0, gap == service.GapError{}:
		return fmt.Errorf("an impossible gap: %+v", gap)
	case gap.Restarted:
		r.tallies = append(r.tallies, Tally{First: gap.Missed, Due: gap.Missed})
	default:
		t.Due, t.Missed, t.Gaps = t.Due+gap.Missed, t.Missed+gap.Missed, t.Gaps+1
	}
	return nil
}

func (r *reader) count(message []byte) error {
	l, err := labelOf(message)
	if err != nil {
		return err
	}
	t := &r.tallies[len(r.tallies)-1]
	if t.Server == 0 && l.server > r.label.server { // later actors have higher IDs
		t.Server = l.server
		if len(r.tallies) == 1 { // Subscription.Tallies checks this start
			t.First, t.Due = l.number-t.Missed, l.number
		}
	}
	if l.server != t.Server || l.number < t.Due || l.number > t.Due && r.policy != service.Latest {
		return fmt.Errorf("message %+v is not due", l)
	}
	r.label, t.Due, t.Received = l, l.number+1, t.Received+1
	return nil
}

func (p *player) Tallies(number int, tallies *[]Tally) error {
	r := p.reader(number)
	r.mu.Lock()
	defer r.mu.Unlock()
	*tallies = slices.Clone(r.tallies)
	return nil
}

// Unsubscribe interrupts Read.
func (p *player) Unsubscribe(number int, _ *None) error {
	r := p.reader(number)
	if err := r.subscription.Close(); err != nil {
		return err
	}
	r.turn.Lock()
	defer r.turn.Unlock()
	if r.next() == nil {
		return errors.New("a closed subscription goes on")
	}
	return nil
}
