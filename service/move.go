package service

import (
	"fmt"
	"slices"

	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// pin keeps the publisher from the message that s may hold, until the log has moved.
func (t *Topic) pin(s *subscriber) {
	_, head := t.newest()
	t.pacing.Lock()
	s.refresh(exactly)
	s.limit = min(s.limit, head.Position+s.capacity) // a move must end within a lap, whatever the cursor says
	t.pins, t.pinned = append(t.pins, s), min(t.pinned, s.limit)
	t.pacing.Unlock()
	t.startMove()
}

// unpin is for a subscriber that is known to hold nothing. It matters only if the log cannot be moved.
func (t *Topic) unpin(s *subscriber) {
	t.pins = without(t.pins, s)
	if !t.moving {
		t.applyPins()
	}
}

func (t *Topic) applyPins() {
	t.pacing.Lock()
	defer t.pacing.Unlock()
	t.pinned = topiclog.Never
	for _, s := range t.pins {
		t.pinned = min(t.pinned, s.limit)
	}
}

// startMove has a goroutine take a pinned log to fresh memory, so that no message changes which a subscriber still holds.
func (t *Topic) startMove() {
	if t.pinned == topiclog.Never || t.moving || t.closed.Load() {
		return
	}
	t.moving = true
	_, head := t.newest()
	go t.move(t.log, head.Position)
}

// move lets publishers go on up to the pin meanwhile, and then copies what they have written since a position. It takes the locks.
func (t *Topic) move(old *topiclog.Log, since uint64) {
	fresh, err := old.Clone()
	t.publishing.Lock()
	moves := err == nil && !t.closed.Load()
	if moves {
		t.writer.Move(old, fresh, since)
	}
	t.engine.Do(func() {
		t.moving, t.moveErr = false, nil
		if err != nil && t.needed != 0 {
			t.moveErr = fmt.Errorf("moving the log, to pass over a Reliable subscriber: %w", err)
		}
		if moves {
			t.log, t.pins = fresh, nil
			old.Abandon()
			t.announceMove()
		}
		t.applyPins()
		t.wakePublishers()
		t.tidy()
	})
	t.publishing.Unlock()
	switch {
	case moves:
		old.Close()
	case err == nil:
		fresh.Close()
	}
}

// announceMove leaves out those that were passed over, which would otherwise pace the publisher again without reading.
func (t *Topic) announceMove() {
	for _, s := range t.subscribers {
		if s.mapped != nil && !s.passed {
			s.notify(wire.Moved)
		}
	}
}

func (t *Topic) allHaveMoved() bool {
	return !slices.ContainsFunc(t.subscribers, func(s *subscriber) bool { return s.mapped != nil && s.mapped != t.log && !s.passed })
}
