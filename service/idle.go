package service

import (
	"time"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/service/internal/topiclog"
)

// This file starts the relays that have sent all there is. A publisher sends a lone message itself, and leaves a stream of them to the poller,
// which sends together all that came during its last system call.

// The values of a topic's attention.
const (
	calm      = iota
	expecting // there may be idle relays
	streaming // polls look for messages
)

// quietSweeps without a message end a stream.
const quietSweeps = 4

// hasMore reports whether there is a message after a mark.
func (t *Topic) hasMore(at topiclog.Mark) bool {
	r := t.log.Reader(at)
	return !r.Waiting() || !t.log.Intact(at.Position)
}

// idleUnlessBehind has the message after a mark start the relay of s again, unless that is there already.
func (t *Topic) idleUnlessBehind(s *subscriber, at topiclog.Mark) {
	_, head := t.newest() // which, unlike the mark, no client has chosen
	if t.hasMore(at) {
		return
	}
	if t.attention.Load() == calm {
		t.attention.Store(expecting)
		if t.hasMore(at) {
			return
		}
	}
	if len(t.idle) == 0 {
		t.idleAt = head
	}
	s.idle, t.idle = true, append(t.idle, s)
}

// wakeRelays lets send make them idle again.
func (t *Topic) wakeRelays(send func(*conn, sender)) {
	woken := t.idle
	t.idle = t.spareIdle
	for _, s := range woken {
		s.idle = false
		send(&s.conn.conn, s)
	}
	clear(woken)
	t.spareIdle = woken[:0]
}

func (t *Topic) startStream() {
	t.attention.Store(streaming)
	t.quiet = 0
	t.server.links.AddProbe((*topicProbe)(t), &t.probed)
	t.engine.Watch()
	t.engine.Expedite()
}

func (t *Topic) lookForMessages(occasion bml.Occasion) (work int) {
	if t.attention.Load() != streaming {
		return 0
	}
	if occasion >= bml.Sweeping {
		t.quiet++
	}
	if occasion == bml.Arming || t.quiet > quietSweeps {
		t.endStream()
	}
	return t.relayNews()
}

// endStream is followed by relayNews.
func (t *Topic) endStream() {
	if t.attention.CompareAndSwap(streaming, expecting) {
		t.engine.Unwatch()
	}
}

func (t *Topic) relayNews() (work int) {
	if len(t.idle) == 0 || !t.hasMore(t.idleAt) {
		return 0
	}
	t.quiet = 0
	t.wakeRelays((*conn).queue)
	return 1
}

// assist polls now and then for a poller that has no P or no processor. It needs publishing, and takes the engine's lock if that is free.
func (t *Topic) assist(length int) {
	if due := t.cadence.count(length); !due {
		return
	}
	due, over := t.cadence.check(clock())
	if !due || !t.engine.TryLock() {
		return
	}
	if over {
		t.endStream()
		t.relayNews()
	}
	if over || t.server.links.Polls == t.lastPoll {
		t.engine.Poll()
		t.cadence.checkedAt = clock()
	}
	if over {
		t.engine.Expedite()
	}
	t.lastPoll = t.server.links.Polls
	t.engine.Unlock()
}

var epoch = time.Now()

func clock() time.Duration { return time.Since(epoch) }
