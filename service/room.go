package service

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/service/internal/topiclog"
)

// This file has Reliable subscribers pace a publisher, and passes over those that have stopped.

// A precision says which of a cursor's positions to read. The exact one costs its subscriber a cache miss.
type precision bool

const recently, exactly precision = false, true

// refresh needs pacing.
func (s *subscriber) refresh(p precision) {
	position := &s.cursor.Released
	if p == exactly {
		position = &s.cursor.Position
	}
	s.limit = max(s.limit, min(position.Load(), 1<<63)+s.capacity)
}

// hasRoom needs pacing. It reads only the cursors that may be in the way.
func (t *Topic) hasRoom(needed uint64, p precision) bool {
	if needed > t.pinned || needed <= t.room {
		return needed <= t.pinned
	}
	least := uint64(topiclog.Never)
	for _, s := range t.pacers {
		if s.limit < needed {
			s.refresh(p)
		}
		if s.limit < needed {
			return false
		}
		least = min(least, s.limit)
	}
	t.room = least
	return true
}

// start chooses where s begins, and has it pace the publisher from there if it is Reliable. No claim comes in between.
func (t *Topic) start(s *subscriber, choose func(last, head topiclog.Mark) topiclog.Mark) topiclog.Mark {
	t.pacing.Lock()
	defer t.pacing.Unlock()
	at := choose(t.newest())
	s.cursor.Position.Swap(at.Position)
	s.cursor.Count.Swap(at.Count)
	if s.policy == Reliable {
		s.capacity, s.limit = t.log.Capacity, at.Position+t.log.Capacity
		t.pacers, t.room = append(t.pacers, s), min(t.room, s.limit)
	}
	return at
}

// stopPacing lets the publisher pass s. If that may still hold a message of the log, the topic first moves to another.
func (t *Topic) stopPacing(s *subscriber, mayHold bool) {
	if s.policy != Reliable {
		return
	}
	switch {
	case !mayHold:
		t.unpin(s)
	case slices.Contains(t.pacers, s) && s.mapped == t.log:
		t.pin(s)
	}
	t.pacing.Lock()
	t.pacers = without(t.pacers, s)
	t.pacing.Unlock()
	t.wakePublishers()
}

// awaitRoom needs publishing, which it releases meanwhile, and takes the engine's lock. It may return early.
func (t *Topic) awaitRoom(ctx context.Context, needed uint64) (err error) {
	t.engine.Lock()
	t.publishing.Unlock()
	if t.pinned < needed {
		err, t.moveErr = t.moveErr, nil
	}
	if !t.closed.Load() && err == nil {
		t.startMove()
		if t.needed == 0 || needed < t.needed {
			t.needed = needed
		}
		t.wanted = max(t.wanted, needed)
		t.startTimer()
		t.engine.Expect(t.log.Processes())
		t.server.links.AddProbe((*topicProbe)(t), &t.probed)
		t.roomier.wait(ctx, t.engine)
	}
	if len(t.roomier.waiters) == 0 {
		t.needed = 0
	}
	t.engine.Unlock()
	t.publishing.Lock()
	return err
}

// unreserve needs publishing, and takes the engine's lock.
func (t *Topic) unreserve() {
	t.reserved = 0
	t.engine.Lock()
	t.wakePublishers()
	t.engine.Unlock()
}

func (t *Topic) wakePublishers() {
	t.needed = 0
	t.roomier.broadcast(t.engine)
}

func (t *Topic) lookForRoom(occasion bml.Occasion) (work int) {
	if t.needed == 0 {
		return 0
	}
	t.pacing.Lock()
	if occasion == bml.Arming {
		t.askForWakeUp()
	}
	roomy := t.hasRoom(t.needed, occasion >= bml.Sweeping)
	t.pacing.Unlock()
	if !roomy {
		return 0
	}
	t.wakePublishers()
	return 1
}

// askForWakeUp needs pacing. A reader takes no fence, so one that is just moving on may miss the request while its position is not yet
// seen here. A poll after settleTime finds that.
func (t *Topic) askForWakeUp() {
	const settleTime = time.Millisecond
	asked := false
	for _, s := range t.pacers {
		if at := t.needed - s.capacity; s.limit < t.needed && s.cursor.WakeAt.Load() != at {
			s.cursor.WakeAt.Swap(at)
			asked = true
		}
	}
	if asked {
		t.recheck.Reset(settleTime)
	}
}

// holdsBack reports whether s keeps a publisher from that room, or Shutdown from ending.
func (t *Topic) holdsBack(s *subscriber, needed uint64) bool {
	t.pacing.Lock()
	defer t.pacing.Unlock()
	s.refresh(exactly)
	if s.limit != s.limitSeen {
		s.limitSeen, s.stall = s.limit, stall{}
	}
	if t.ended {
		return s.cursor.Count.Load() < t.final.Count
	}
	return s.limit < needed
}

// isCaughtUp is for Shutdown.
func (t *Topic) isCaughtUp() bool {
	behind := slices.ContainsFunc(t.pacers, func(s *subscriber) bool { return t.holdsBack(s, 0) })
	if behind {
		t.startTimer()
	}
	return t.ended && !behind
}

func (t *Topic) startTimer() {
	if !t.timing {
		t.timing = true
		t.timer.Reset(t.server.links.Timeout / stallLooks)
	}
}

// newStoppedTimer returns one that calls f after each Reset.
func newStoppedTimer(f func()) *time.Timer {
	timer := time.AfterFunc(math.MaxInt64, f)
	timer.Stop()
	return timer
}

// lookForStalls has the publishers that still wait start the timer again.
func (t *Topic) lookForStalls() {
	for _, s := range slices.Clone(t.pacers) {
		if t.holdsBack(s, t.wanted) {
			s.stall.look(t.server.links.Timeout, s.conn.link.Stalled())
		}
		if s.stall.isOver() {
			s.passOver()
		}
	}
	t.timing, t.wanted = false, 0
	t.wakePublishers()
}
