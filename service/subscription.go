package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// A Subscription is for one goroutine at a time, but Close may interrupt Next.
type Subscription struct {
	client *Client
	name   string
	policy Policy

	// Next uses these with the engine's lock, or else with the bias. Anybody else needs that lock, and revokes the bias.
	bias      biasedLock
	moved     *atomic.Uint32 // Next takes the lock if that is not 0
	reader    topiclog.Reader
	log       *topiclog.Log // nil unless the source is mapped
	cursor    *topiclog.Cursor
	lends     bool   // the source is mapped, the policy is Reliable, and Next has neither failed nor begun to wait
	releaseAt uint64 // the position at which it next sets the cursor's Released
	copied    []byte // the last message, if the log is mapped and the policy is another
	stashed   bool   // copied comes after the gap
	gap       GapError

	// The engine's lock guards the rest.
	source      *source   // that it reads; nil until Subscribe has its answer, and after Close
	pending     []*source // that are to follow
	feeds       []*feed   // that are not over
	silence     silence
	leaveAt     time.Time // if that lasts
	refusal     error     // that has come during the last wait
	closed      error
	remains     *remains
	leaveSource func() (*remains, error) // is set with closed; it may take long, and needs no lock

	changed           signal
	waiting           bool
	following, probed bool // polls are to look at the log, and do
	asleep            bool
	quiet             int  // sweeps
	asked             bool // this call of Next has asked for the Latest

	timer     *time.Timer // for reports of progress
	reporting bool
}

// A GapError stands where messages are missing.
type GapError struct {
	Missed    uint64 // exact, unless Restarted; then it counts only the new server's
	Restarted bool   // what follows is from a new server
}

func (e *GapError) Error() string {
	if e.Restarted {
		return "the topic has a new server, and messages may have been missed"
	}
	return fmt.Sprintf("messages were missed: %d", e.Missed)
}

// Subscribe starts, except for Latest, with the first message that is published after it returns. A subscription outlasts
// its connection: it resumes where it was if the log still has that, and follows the topic to the next server at the address.
// With no connection it waits for one. ctx bounds only Subscribe itself.
func (c *Client) Subscribe(ctx context.Context, name string, policy Policy) (*Subscription, error) {
	s := c.newSubscription(name, policy)
	if err := cmp.Or(checkName(name), policy.check(), ctx.Err()); err != nil {
		return nil, c.describe("subscribe", name, err)
	}
	c.engine.Lock()
	defer c.engine.Unlock()
	if err := s.open(ctx); err != nil {
		s.close(volley.ErrClosed)
		return nil, c.describe("subscribe", name, err)
	}
	return s, nil
}

func (c *Client) newSubscription(name string, policy Policy) *Subscription {
	s := &Subscription{client: c, name: name, policy: policy}
	s.timer = newStoppedTimer(s.reportLate)
	return s
}

func (s *Subscription) open(ctx context.Context) error {
	c := s.client
	if len(c.subscriptions) == wire.MaxSubscriptions {
		return fmt.Errorf("%w: a client may have %d subscriptions", ErrTooLong, wire.MaxSubscriptions)
	}
	c.subscriptions = append(c.subscriptions, s)
	for len(s.pending) == 0 {
		if err := cmp.Or(c.closed, s.refusal, withObstacle(ctx.Err(), s.client.obstacle)); err != nil {
			return err
		}
		s.attach()
		s.wait(ctx)
	}
	s.use(s.pending[0])
	return nil
}

// Next waits for a message, which must not be changed. It is whole, and stays as it is until the next call of Next, whatever
// the publisher does. A Reliable subscriber on the publisher's host gets it with no copy. After a GapError, go on calling.
//
// The next server may refuse the subscription, as with ErrNotFound. A later call asks again.
func (s *Subscription) Next(ctx context.Context) ([]byte, error) {
	switch {
	case ctx.Err() != nil:
	case s.lends:
		if message, ok := s.lend(); ok {
			return message, nil
		}
	default:
		if message, ok := s.take(); ok {
			return message, nil
		}
	}
	return s.await(ctx)
}

// take returns a message that is at hand. It needs no lock.
func (s *Subscription) take() (message []byte, ok bool) {
	if s.lends {
		return s.lend()
	}
	switch biased := s.bias.enter(); {
	case !biased || s.moved.Load() != 0:
	case s.log == nil:
		message, ok = s.reader.Next()
	default:
		message, ok = s.copyNext()
	}
	s.bias.leave()
	race.Receive(core.Name{})
	return message, ok
}

// await takes the lock.
func (s *Subscription) await(ctx context.Context) ([]byte, error) {
	engine := s.client.engine
	for first := true; ; first = false {
		if !engine.TryLock() {
			engine.Lock()
		}
		if first {
			s.refusal, s.asked = nil, false
		}
		s.lends = false
		err := s.prepare(ctx)
		s.lends = err == nil && s.log != nil && s.policy == Reliable
		if err != nil {
			s.bias.set(false)
		}
		stashed := s.stashed && err == nil
		if stashed {
			s.stashed = false
		}
		engine.Unlock()
		switch {
		case err != nil:
			return nil, s.client.describe("next", s.name, err)
		case stashed:
			return s.copied, nil
		}
		if message, ok := s.take(); ok {
			return message, nil
		}
	}
}

// prepare waits until a message is stashed, or take is likely to have one.
func (s *Subscription) prepare(ctx context.Context) error {
	for {
		switch {
		case s.closed != nil:
			if s.remains != nil {
				s.remains.release()
			}
			return s.closed
		case s.gap != GapError{}:
			gap := s.gap
			s.gap = GapError{}
			return &gap
		case ctx.Err() != nil:
			return s.settleForLess(withObstacle(ctx.Err(), s.client.obstacle))
		case s.stashed:
			return nil
		}
		if ready, err := s.step(ctx); ready || err != nil {
			return err
		}
	}
}

// step finds a message, changes the source, or else waits.
func (s *Subscription) step(ctx context.Context) (ready bool, err error) {
	src := s.source
	if i := slices.IndexFunc(s.pending, func(next *source) bool { return next.server == src.server }); i >= 0 {
		s.use(s.pending[i])
		return false, nil
	}
	if src.isStale() && !src.feed.over && !src.feed.asking {
		src.feed.resume()
	}
	if slices.ContainsFunc(s.feeds, func(f *feed) bool { return f.asking && f.conn.server == src.server }) {
		s.waitForSource(ctx, s.wait) // the answer starts where the reader is now
		return false, nil
	}
	if assembled := s.assemble(); assembled {
		return false, nil
	}
	if ready, err := s.load(); ready || err != nil || s.gap.Missed > 0 {
		return ready, err
	}
	switch {
	case !src.isFinished(s.reader.Count) && s.log != nil:
		if found := s.spin(); found {
			return true, nil
		}
		s.waitForSource(ctx, s.follow)
	case !src.isFinished(s.reader.Count):
		s.waitForSource(ctx, s.wait)
	case src.final > s.reader.Count && s.policy != Latest:
		s.gap.Missed, src.final = src.final-s.reader.Count, s.reader.Count
	case len(s.pending) > 0:
		s.use(s.pending[0])
	case s.refusal != nil:
		return false, s.refusal
	default:
		s.attach()
		s.wait(ctx)
	}
	return false, nil
}

// wait returns when anything may have changed.
func (s *Subscription) wait(ctx context.Context) {
	c := s.client
	if c.current == nil {
		c.hurry()
	}
	s.refusal, s.waiting = nil, true
	s.changed.wait(ctx, c.engine)
	s.waiting = false
}

func (s *Subscription) wake() { s.changed.broadcast(s.client.engine) }
