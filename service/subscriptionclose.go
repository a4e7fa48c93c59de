package service

import (
	"sync"

	"github.com/volley/volley"
)

// Close needs nothing of the server. Next then fails with volley.ErrClosed. The last message stays as it is until then.
// If that lies in the log and the Subscription is no longer referred to, it stays only while it is among the last 1,024 such, or 64 MiB.
func (s *Subscription) Close() error {
	engine := s.client.engine
	engine.Do(func() { s.stop(volley.ErrClosed) })
	_, _ = s.leaveSource() // close gets the same results
	engine.Do(func() { s.close(volley.ErrClosed) })
	sweepRemains()
	return nil
}

// stop ends the reading. The subscription goes on pacing its publisher until close.
func (s *Subscription) stop(cause error) {
	if s.closed != nil {
		return
	}
	s.bias.revoke()
	s.closed, s.following = cause, false
	s.timer.Stop()
	s.wake()
	src, lends := s.source, s.lends
	var lent []byte
	if lends {
		lent = s.lent()
	}
	s.leaveSource = sync.OnceValues(func() (*remains, error) {
		switch {
		case lends:
			return src.detach(s, lent)
		case src != nil:
			src.close()
		}
		return nil, nil
	})
}

func (s *Subscription) close(cause error) {
	s.stop(cause)
	left, err := s.leaveSource()
	if err != nil && s.source != nil && !s.source.feed.over {
		s.source.feed.conn.link.Abort() // so that the server moves its log
	}
	for _, src := range s.pending {
		src.close()
	}
	for len(s.feeds) > 0 {
		s.feeds[0].unsubscribe()
	}
	s.remains, s.source, s.pending, s.silence = left, nil, nil, silence{}
	c := s.client
	c.subscriptions = without(c.subscriptions, s)
	c.engine.Expect(0)
}
