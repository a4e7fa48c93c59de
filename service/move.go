package service

import (
	"fmt"

	"github.com/volley/volley/service/internal/topiclog"
)

// startMove has a goroutine take a pinned log to fresh memory, so that no message changes which a subscriber still holds.
func (t *Topic) startMove() {
	if t.pinned == topiclog.Never || t.moving || t.closed.Load() {
		return
	}
	t.moving = true
	_, head := t.newest()
	go t.move(t.log, head.Position)
}

// move holds publishers up only to copy what they have written since a position. It takes the locks.
func (t *Topic) move(old *topiclog.Log, since uint64) {
	fresh, err := old.Clone()
	t.publishing.Lock()
	moves := err == nil && !t.closed.Load()
	if moves {
		t.writer.Move(old, fresh, since)
	}
	t.engine.Do(func() {
		t.moving, t.moveErr = false, nil
		if err != nil {
			t.moveErr = fmt.Errorf("moving the log, to pass over a Reliable subscriber: %w", err)
		}
		if moves {
			t.pacing.Lock()
			t.log, t.pinned = fresh, topiclog.Never
			t.pacing.Unlock()
			old.Abandon()
		}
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
