package service

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/volley/volley/service/internal/wire"
)

// This file tells subscribers of a new message.
//
// One that maps the log needs that only while it sleeps. The publisher promises to watch the cursors of those that have slept of late,
// which takes a fence. Any other sends a frame before it sleeps. So a message costs nothing for those that stay awake, and no word is shared
// that one could spoil for the others. A few are watched with no promise, since a busy process may be slow to read that frame.
//
// idle.go has the rest.

const (
	alwaysWatched = 4
	// promisedLooks at cursors cost about as much as the frame that a promise saves. The promises share them.
	promisedLooks = 64 << 10
	// mostTold is how many clients a publisher tells itself, if another P could tell the rest.
	mostTold = 4
)

// watchesSleeper needs publishing.
func (t *Topic) watchesSleeper() bool {
	for _, s := range t.watched {
		if s.cursor.Asleep.Load() != 0 {
			return true
		}
	}
	return false
}

// watchSoon is for a subscriber that has gone to sleep with no promise.
func (t *Topic) watchSoon(s *subscriber) {
	s.sleepy = true
	t.wakeIfBehind(s)
	t.change(s)
}

func (t *Topic) change(s *subscriber) {
	if !s.changed {
		s.changed, t.changed = true, append(t.changed, s)
	}
	t.tidySoon()
}

// watch and unwatch are for tidy.
func (t *Topic) watch(s *subscriber) {
	if !s.watched {
		s.watched, t.watched = true, append(t.watched, s)
	}
	s.sleptAt, s.promised, s.everWatched = t.writer.Count, true, true
	s.cursor.Watched.Swap(1)
	t.wakeIfBehind(s)
}

func (t *Topic) unwatch(s *subscriber) {
	if s.watched {
		t.watched = without(t.watched, s)
	}
}

func (t *Topic) wakeIfBehind(s *subscriber) {
	if _, head := t.newest(); s.cursor.Count.Load() < head.Count && s.cursor.Asleep.Load() != 0 {
		s.cursor.Asleep.Swap(0)
		s.notify(wire.Published)
	}
}

// trimWatched needs publishing.
func (t *Topic) trimWatched() {
	now, watchedFor := t.writer.Count, uint64(promisedLooks/max(len(t.watched), alwaysWatched))
	if !t.fences || now-t.trimmedAt < watchedFor {
		return
	}
	t.trimmedAt, t.fences = now, t.relayed
	slices.SortFunc(t.watched, func(a, b *subscriber) int { return cmp.Compare(b.sleptAt, a.sleptAt) })
	kept := t.watched[:0]
	for _, s := range t.watched {
		if s.promised && now-s.sleptAt >= watchedFor {
			s.cursor.Watched.Swap(0)
			s.promised = s.cursor.Asleep.Load() != 0
		}
		t.fences, s.watched = t.fences || s.promised, s.promised || len(kept) < alwaysWatched
		if s.watched {
			kept = append(kept, s)
		}
	}
	clear(t.watched[len(kept):])
	t.watched = kept
}

// attend follows a message of that length. It needs publishing, and takes the engine's lock.
func (t *Topic) attend(length int) {
	attention := t.attention.Load()
	if attention == streaming {
		t.assist(length)
	}
	if attention != expecting && !t.watchesSleeper() {
		return
	}
	lone := attention == expecting && t.cadence.isLone(clock())
	t.engine.Lock()
	var tell teller
	t.wakeSleepers(&tell)
	switch {
	case attention != expecting || t.attention.Load() != expecting:
	case lone:
		t.attention.Store(calm)
		t.wakeRelays(tell.send)
		t.cadence.sentAt = clock()
	default:
		t.startStream()
	}
	t.engine.Unlock()
}

func (t *Topic) wakeSleepers(tell *teller) {
	for _, s := range t.watched {
		if s.cursor.Asleep.Load() == 0 {
			continue
		}
		s.cursor.Asleep.Swap(0)
		s.sleptAt = t.writer.Count
		if s.topic != nil {
			s.notices |= 1 << wire.Published
			tell.ring(&s.conn.conn, s)
		}
	}
}

// A teller sends to the first few clients, and leaves the others to the poller.
type teller struct {
	told int
	last *conn
}

func (t *teller) send(c *conn, s sender) {
	if t.told == mostTold && runtime.GOMAXPROCS(0) > 1 {
		c.queue(s)
		c.end.engine.Expedite()
		return
	}
	t.told, t.last = t.told+1, c
	c.sendAndLeave(s)
}

// ring is send for shared memory, where only a client's first frame takes a system call.
func (t *teller) ring(c *conn, s sender) {
	if c == t.last {
		c.sendAndLeave(s)
	} else {
		t.send(c, s)
	}
}
