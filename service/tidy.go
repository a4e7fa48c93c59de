package service

import "github.com/volley/volley/service/internal/wire"

// tidySoon has tidy called between two messages. It never waits for a publisher.
func (t *Topic) tidySoon() {
	switch {
	case t.tidying:
	case t.publishing.TryLock():
		t.tidy()
		t.publishing.Unlock()
	default:
		t.tidying = true
		go func() {
			t.publishing.Lock()
			defer t.publishing.Unlock()
			t.engine.Do(func() {
				t.tidying = false
				t.tidy()
			})
		}()
	}
}

// tidy makes the changes that need both publishing and the engine's lock.
func (t *Topic) tidy() {
	for _, s := range t.changed {
		s.changed = false
		if s.topic == nil {
			t.unwatch(s)
			s.page.Close()
		} else if s.sleepy || s.mapped != nil && len(t.watched) < alwaysWatched {
			t.watch(s)
		}
	}
	clear(t.changed)
	t.changed = t.changed[:0]
	if !t.fences { // so a new relay may have missed a message as it went idle
		t.wakeRelays((*conn).queue)
	}
	t.fences, t.relayed = true, t.relays > 0
	if t.log != nil {
		t.log.SetReaders(min(len(t.subscribers)-t.relays, len(t.server.conns)))
	}
	if t.closed.Load() && !t.ended {
		t.ended, t.final = true, t.writer.Mark
		t.wakeRelays((*conn).queue)
		for _, s := range t.subscribers {
			s.notify(wire.Ended)
		}
	}
	if t.ended && len(t.subscribers) == 0 && !t.moving && t.log != nil {
		releaseLog(t.log, t.log.Close)
		t.log = nil
		t.timer.Stop()
		t.recheck.Stop()
		t.engine.Expect(0)
	}
}
