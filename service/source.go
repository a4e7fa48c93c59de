package service

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"
	"weak"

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

	notices int    // so far
	ended   bool   // the topic has
	final   uint64 // its number of messages then
}

// mostPending bounds the servers that a subscription keeps for a reader that is still with an earlier one.
const mostPending = 4

// isStale reports whether the server must be asked for another.
func (src *source) isStale() bool { return src.passed || src.log != nil && src.log.Moved().Load() != 0 }

// isFinished is for a reader that has found nothing after so many messages.
func (src *source) isFinished(count uint64) bool {
	return src.feed.over || src.ended && count >= src.final
}

func (src *source) close() {
	if src.log != nil {
		src.page.Close()
		releaseLog(src.log, src.log.Unmap)
	}
}

// releaseLog leaves a large log to a goroutine, since its pages take long to free.
func releaseLog(log *topiclog.Log, release func()) {
	if log.Size > 16<<20 {
		go release()
	} else {
		release()
	}
}

// detach is close, but a message and the cursor stay valid. After an error the message may still be the log's.
func (src *source) detach(owner *Subscription, lent []byte) (*remains, error) {
	message, err := src.log.UnmapAllBut(lent)
	err = cmp.Or(err, src.page.Detach())
	r := &remains{weak.Make(owner), message, src.page}
	r.keep()
	return r, err
}

// offer has the reader go on to src in due course.
func (s *Subscription) offer(src *source) {
	switch i := slices.IndexFunc(s.pending, func(other *source) bool { return other.feed == src.feed }); {
	case i >= 0:
		s.pending[i].close()
		s.pending[i] = src
	case len(s.pending) == mostPending:
		s.dropPending(s.pending[0])
		fallthrough
	default:
		s.pending = append(s.pending, src)
	}
	s.bias.revoke()
	s.wake()
}

// A silence is a time for which a reader has found nothing new.
type silence struct {
	source  *source
	count   uint64
	missing int // of the run that is arriving
	notices int
}

// waitForSource has wait wait for the reader's server. Once the next has answered, it leaves one that is silent for failure_timeout.
func (s *Subscription) waitForSource(ctx context.Context, wait func(context.Context)) {
	if len(s.pending) == 0 {
		wait(ctx)
		return
	}
	if present := (silence{s.source, s.reader.Count, s.source.arriving.missing, s.source.notices}); present != s.silence {
		s.silence, s.leaveAt = present, time.Now().Add(s.client.links.Timeout)
	}
	if time.Until(s.leaveAt) <= 0 {
		s.use(s.pending[0])
		return
	}
	ctx, cancel := context.WithDeadline(ctx, s.leaveAt)
	defer cancel()
	wait(ctx)
}

func (s *Subscription) dropPending(src *source) {
	s.pending = without(s.pending, src)
	src.close()
	src.feed.unsubscribe()
}

var neverMoved atomic.Uint32

// use is for Next, whose caller holds no message. It notes the gap, if there is one.
func (s *Subscription) use(src *source) {
	old := s.source
	s.pending = without(s.pending, src)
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
	for _, f := range slices.Clone(s.feeds) {
		if old != nil && f != src.feed && f.conn.server == old.server {
			f.unsubscribe()
		}
	}
	s.bias.set(false)
	s.source, s.log, s.asked = src, src.log, false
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
	if ready && s.log == nil || len(s.pending) > 0 {
		s.reportSoon()
	}
	s.bias.setLight(s.log != nil)
	s.bias.set(ready)
	return ready, err
}
