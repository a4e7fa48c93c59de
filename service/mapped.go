package service

import (
	"context"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/cacheline"
	"github.com/volley/volley/internal/sys/race"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// This file has a subscription read a log that it maps.

// lend is take for a Reliable subscription. It gives the last message back first, even if it then finds none.
func (s *Subscription) lend() (message []byte, ok bool) {
	cursor, at := s.cursor, s.reader.Position
	cacheline.Publish(&cursor.Position, at)
	if biased := s.bias.enter(); !biased || s.moved.Load() != 0 {
		s.bias.leave()
		return nil, false
	}
	length, ok := s.reader.Peek()
	if ok {
		message = s.reader.Take(length)
		cacheline.Publish(&cursor.Count, s.reader.Count)
	}
	if at >= s.releaseAt {
		s.releaseAt = at + s.log.Capacity/16
		cacheline.Publish(&cursor.Released, at)
	}
	awaited := at >= cursor.WakeAt.Load()
	s.bias.leave()
	race.Receive(core.Name{})
	if awaited {
		s.wakePublisher()
	}
	return message, ok
}

// lent returns the message that has yet to be given back, or nil.
func (s *Subscription) lent() []byte {
	r := s.log.Reader(topiclog.Mark{Position: s.cursor.Position.Load(), Count: s.reader.Count - 1})
	message, _ := r.Next()
	return message
}

// wakePublisher takes the lock.
func (s *Subscription) wakePublisher() {
	engine := s.client.engine
	engine.Lock()
	defer engine.Unlock()
	if s.closed == nil {
		s.cursor.WakeAt.Swap(topiclog.Never)
		s.source.feed.report(s.reader.Mark)
	}
}

// copyNext is for take. If the reader has been overtaken, it stashes the newest message behind a gap. So a slow one still gets some.
func (s *Subscription) copyNext() (message []byte, ok bool) {
	r := s.reader
	ok = s.copyFrom(&r)
	if !ok && s.log.Intact(s.reader.Position) {
		return nil, false
	}
	if !ok {
		last, _, found := s.log.Newest()
		r = s.log.Reader(last)
		if !found || last.Count < s.reader.Count || !s.copyFrom(&r) {
			return nil, false
		}
		s.skipTo(last.Count)
	}
	s.reader = r
	cacheline.Publish(&s.cursor.Count, r.Count)
	if s.gap.Missed > 0 {
		s.stashed = true
		s.bias.set(false)
		return nil, false
	}
	return s.copied, true
}

// copyFrom fails unless the copy is whole.
func (s *Subscription) copyFrom(r *topiclog.Reader) bool {
	at := r.Position
	message, found := r.Next()
	if found && s.policy == Latest && !r.Waiting() {
		last, _, known := s.log.Newest()
		if !known || last.Position < at {
			return false
		}
		*r, at = s.log.Reader(last), last.Position
		message, found = r.Next()
	}
	if found {
		s.copied = append(s.copied[:0], message...)
	}
	return found && s.log.Intact(at)
}

func (s *Subscription) loadLog() (ready bool, err error) {
	if s.source.feed.over { // so what is left here is all that there is
		s.moved = &neverMoved
	}
	waiting, found := s.reader.Waiting(), s.reader.HasNext()
	switch intact := s.log.Intact(s.reader.Position); {
	case found || !intact && s.policy != Reliable:
		return true, nil
	case waiting:
		return false, nil
	}
	return false, wire.ErrCorrupt
}

// logSpins is a microsecond or two.
const logSpins = 4096

// spin looks at the log for a moment, if nobody needs the P, and reports whether take is next.
func (s *Subscription) spin() (found bool) {
	engine := s.client.engine
	if !engine.Patient() || !engine.SkipPoll() {
		return false
	}
	for spins := 0; spins < logSpins && !engine.Wanted(); spins++ {
		if !s.reader.Waiting() {
			engine.Spun(spins)
			s.bias.set(true)
			return true
		}
	}
	return false
}

// follow is wait, which also ends when the log changes.
func (s *Subscription) follow(ctx context.Context) {
	s.following, s.quiet = true, 0
	s.client.engine.Expect(s.log.Processes())
	s.client.links.AddProbe((*subscriptionProbe)(s), &s.probed)
	s.wait(ctx)
	if s.asleep && s.closed == nil {
		s.cursor.Asleep.Swap(0)
	}
	s.following, s.asleep = false, false
}

func (s *Subscription) logHasChanged() bool {
	return !s.reader.Waiting() || s.moved.Load() != 0 || s.policy != Reliable && !s.log.Intact(s.reader.Position)
}

// crowdedSweeps is how long one of many subscriptions is polled in vain before it sleeps.
const crowdedSweeps = 64

// A subscriptionProbe is a Subscription as a bml.Probe, whose method is not for users.
type subscriptionProbe Subscription

func (p *subscriptionProbe) Look(occasion bml.Occasion) (work int, again bool) {
	s := (*Subscription)(p)
	if !s.following {
		return 0, false
	}
	if occasion == bml.Crowded {
		s.quiet++
	}
	if occasion == bml.Arming || s.quiet > crowdedSweeps {
		s.asleep = true
		s.cursor.Asleep.Swap(1)
	}
	if s.logHasChanged() {
		s.wake()
		return 1, false
	}
	if s.asleep && s.cursor.Watched.Load() == 0 {
		s.source.feed.sleep()
	}
	return 0, !s.asleep
}
