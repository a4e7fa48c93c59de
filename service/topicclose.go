package service

import (
	"context"
	"time"

	"github.com/volley/volley/service/internal/wire"
)

// close refuses further messages. Those in the log still go to the subscribers.
func (t *Topic) close() {
	t.closed.Store(true)
	t.wakePublishers()
	t.tidySoon()
}

// reassureTime is the longest that a server which may still publish is silent during Shutdown.
const reassureTime = 50 * time.Millisecond

// keepTopics waits for the calls that have started, which may publish. It releases the lock meanwhile. The next server is waiting for the
// subscribers, and would pass them over after failure_timeout, so half of that is the limit.
func (s *Server) keepTopics(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.links.Timeout/2)
	defer cancel()
	for len(s.topics) > 0 && s.active > 0 && s.phase != closed && ctx.Err() == nil {
		for _, t := range s.topics {
			for _, subscriber := range t.subscribers {
				subscriber.notify(wire.Published)
			}
		}
		brief, cancel := context.WithTimeout(ctx, reassureTime)
		s.settled.wait(brief, s.engine)
		cancel()
	}
}

// finishTopics closes them, and waits for their Reliable subscribers to catch up. It releases the lock meanwhile.
func (s *Server) finishTopics(ctx context.Context) (caughtUp bool) {
	for _, t := range s.topics {
		t.close()
	}
	_ = s.links.Until(ctx, func() bool { // its error is ctx's, or says that the server has closed
		caughtUp = true
		for _, t := range s.topics {
			caughtUp = t.isCaughtUp() && caughtUp
		}
		return caughtUp || s.phase == closed
	})
	brief, cancel := context.WithTimeout(ctx, closeTime)
	defer cancel()
	for _, t := range s.topics {
		_ = s.links.Until(brief, func() bool { return s.phase == closed || t.allHaveMoved() }) // one that is stopped is not waited for
	}
	return caughtUp
}
