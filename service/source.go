package service

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// A source is where a subscription's messages come from after one answer of a server: its log, or the runs that it relays.
type source struct {
	feed   *feed
	server wire.ID
	start  topiclog.Mark
	size   int // of the log

	log  *topiclog.Log // nil if it is relayed
	page topiclog.CursorPage

	runs     core.Queue[parcel]
	arriving parcel
	reading  *buffer // has the reader's run
	end      uint64  // the position after that
	allowed  int     // the server's credit
	passed   bool    // over

	ended   bool   // the topic has
	final   uint64 // its number of messages then
	overdue bool   // the next server has long been waiting for the subscription
}

// mostPending bounds the servers that a subscription keeps for a reader that is still with an earlier one.
const mostPending = 4

// isStale reports whether the server must be asked for another.
func (src *source) isStale() bool { return src.passed || src.log != nil && src.log.Moved().Load() != 0 }

// isFinished is for a reader that has found nothing after so many messages.
func (src *source) isFinished(count uint64) bool {
	return src.feed.over || src.overdue || src.ended && count >= src.final
}

func (src *source) close() {
	if src.log != nil {
		src.page.Close()
		src.log.Unmap()
	}
}

// detach is close, but a message and the cursor stay valid until release is called.
func (src *source) detach(lent []byte) (release func()) {
	kept, err := src.log.UnmapAllBut(lent)
	page := src.page
	if err := cmp.Or(err, page.Detach()); err != nil && !src.feed.over {
		src.feed.conn.link.Abort() // so that the server moves its log
	}
	return func() {
		kept.Unmap()
		page.Close()
	}
}

// offer has the reader go on to src in due course. It waits for an older server that is shutting down for failure_timeout at most.
func (s *Subscription) offer(src *source) {
	if len(s.pending) == mostPending {
		s.dropPending(s.pending[0])
	}
	s.pending = append(s.pending, src)
	if old := s.source; old != nil && old.server != src.server && !old.feed.over {
		c := s.client
		timer := time.AfterFunc(c.links.Timeout, func() { c.engine.Do(func() { s.giveUp(old.server) }) })
		old.feed.stopTimer = timer.Stop
	}
	s.wake()
}

func (s *Subscription) giveUp(server wire.ID) {
	if s.source != nil && s.source.server == server {
		s.source.overdue = true
		s.wake()
	}
}

func (s *Subscription) dropPending(src *source) {
	s.pending = slices.DeleteFunc(s.pending, func(other *source) bool { return other == src })
	src.close()
	src.feed.unsubscribe()
}

var neverMoved atomic.Uint32

// use is for Next, whose caller holds no message. It notes the gap, if there is one.
func (s *Subscription) use(src *source) {
	old := s.source
	s.pending = slices.DeleteFunc(s.pending, func(other *source) bool { return other == src })
	switch {
	case old == nil:
		s.reader.Mark = src.start
	case old.server != src.server:
		s.gap.Restarted, s.reader.Mark = true, topiclog.Mark{}
	}
	s.skipTo(src.start.Count)
	if old != nil {
		old.close()
	}
	if old != nil && old.feed != src.feed {
		old.feed.unsubscribe()
	}
	s.bias.set(false)
	s.source, s.log, s.lends, s.asked = src, src.log, src.log != nil && s.policy == Reliable, false
	s.reader, s.moved, src.end = topiclog.Reader{Mark: src.start}, &neverMoved, src.start.Position
	if src.log != nil {
		s.reader, s.moved, s.cursor, s.releaseAt = src.log.Reader(src.start), src.log.Moved(), src.page.Cursor(), 0
	}
}

// skipTo counts the messages before that one as missed.
func (s *Subscription) skipTo(count uint64) {
	if s.policy != Latest {
		s.gap.Missed += count - min(s.reader.Count, count)
	}
}

// load reports whether the source has a message, which take then finds.
func (s *Subscription) load() (ready bool, err error) {
	if s.log == nil {
		ready, err = s.loadRun()
	} else {
		ready, err = s.loadLog()
	}
	ready = ready && s.gap.Missed == 0
	s.bias.set(ready)
	return ready, err
}
