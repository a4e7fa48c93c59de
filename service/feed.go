package service

import (
	"slices"

	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// A feed is a subscription's part of one session. It holds its ID until the server has answered its Unsubscribe.
type feed struct {
	inOutbox
	conn         *clientConn
	subscription *Subscription
	id           uint16
	source       *source // of the last answer
	over         bool    // it brings nothing more

	flags  uint32
	from   topiclog.Mark
	ticket wire.Ticket
	// asking lasts from the need for a Subscribe to its answer. Its turn comes when few others are unanswered.
	asking, admitted bool
	known            bool // to the server
	left             bool // the Unsubscribe has been sent

	subscribeDue, progressDue, sleepDue bool
	reported                            topiclog.Mark
	owed                                int // credit
	ask, lastAsk                        uint8
}

// attach subscribes on the current session, unless that has been done.
func (s *Subscription) attach() {
	conn := s.client.current
	if conn == nil || s.closed != nil || slices.ContainsFunc(s.feeds, func(f *feed) bool { return f.conn == conn }) {
		return
	}
	for _, f := range slices.Clone(s.feeds) {
		if f.source == nil { // its answer could otherwise come after that of its successor
			f.unsubscribe()
		}
	}
	f := &feed{conn: conn, subscription: s, flags: wire.Mapping}
	for _, src := range slices.Clone(s.pending) {
		if src.server == conn.server {
			f.ticket = src.feed.ticket
			s.dropPending(src)
		}
	}
	s.feeds = append(s.feeds, f)
	switch {
	case s.source == nil && len(s.pending) == 0:
		f.subscribe()
	case s.source != nil && s.source.server == conn.server:
		f.resume()
	default:
		f.subscribeFrom(topiclog.Mark{})
	}
}

// resume keeps the reader where it is until the answer has come.
func (f *feed) resume() {
	s := f.subscription
	s.bias.revoke()
	s.asked, f.ticket = false, s.source.feed.ticket
	f.subscribeFrom(s.reader.Mark)
}

func (f *feed) subscribeFrom(at topiclog.Mark) {
	f.flags, f.from = f.flags|wire.FromMark, at
	f.subscribe()
}

func (f *feed) subscribe() {
	f.asking, f.progressDue, f.sleepDue, f.owed, f.ask = true, false, false, 0, 0
	f.conn.unasked = append(f.conn.unasked, f)
	f.conn.admitFeeds()
}

// admitFeeds may be called from a sink.
func (c *clientConn) admitFeeds() {
	for c.unanswered < wire.MaxUnanswered {
		i := slices.IndexFunc(c.unasked, func(f *feed) bool { return c.feeds[f.id] == f || len(c.feeds) < wire.MaxSubscriptions })
		if i < 0 {
			return
		}
		f := c.unasked[i]
		c.unasked = slices.Delete(c.unasked, i, i+1)
		if c.feeds[f.id] != f {
			f.id = freeID(c.feeds, &c.nextFeed, wire.MaxSubscriptions)
			c.feeds[f.id] = f
		}
		c.unanswered++
		f.admitted, f.subscribeDue = true, true
		c.queue(f)
	}
}

// unsubscribe may be called from a sink, and more than once.
func (f *feed) unsubscribe() {
	if f.over {
		return
	}
	c := f.conn
	f.end()
	c.unasked = without(c.unasked, f)
	if f.subscribeDue {
		f.subscribeDue, f.admitted = false, false
		c.unanswered--
	}
	if !f.known && c.feeds[f.id] == f {
		delete(c.feeds, f.id)
	}
	c.queue(f)
	c.admitFeeds()
	c.end.engine.Expedite()
}

func (f *feed) end() {
	s := f.subscription
	f.over, f.asking = true, false
	s.feeds = without(s.feeds, f)
	s.wake()
}

// endFeeds is for a session that has ended.
func (c *clientConn) endFeeds() {
	for _, f := range c.feeds {
		f.end()
	}
	for _, f := range c.unasked {
		f.end()
	}
	c.feeds, c.unasked = nil, nil
}

// report says how far the subscription has read.
func (f *feed) report(at topiclog.Mark) {
	f.reported, f.progressDue = at, !f.over && !f.asking
	f.conn.sendAndLeave(f)
}

func (f *feed) askForLatest(at topiclog.Mark) {
	f.lastAsk = f.lastAsk%255 + 1
	f.ask = f.lastAsk
	f.report(at)
}

func (f *feed) sleep() {
	f.sleepDue = true
	f.conn.sendAndLeave(f)
}

// due returns the kind of frame that is, or 0.
func (f *feed) due() wire.Kind {
	switch {
	case f.left || f.conn.link.Ended():
	case f.over && f.known:
		return wire.Unsubscribe
	case f.over:
	case f.subscribeDue:
		return wire.Subscribe
	case f.progressDue:
		return wire.Progress
	case f.sleepDue:
		return wire.Sleep
	}
	return 0
}

func (f *feed) hasFrames() bool { return f.due() != 0 }

func (f *feed) sendNext() bool {
	c, s := f.conn, f.subscription
	h, mark := wire.Header{Kind: f.due(), ID: f.id}, f.reported
	var bytes []byte
	switch h.Kind {
	case 0:
		return false
	case wire.Subscribe:
		h.Detail, h.Number, mark = uint8(len(s.name)), f.flags|uint32(s.policy), f.from
		bytes = slices.Concat(f.ticket[:], []byte(s.name))
	case wire.Progress:
		h.Detail, h.Number = f.ask, uint32(f.owed)
	}
	if _, sent := c.sendFrame(c.encodeMarked(h, mark), bytes); !sent {
		return false
	}
	switch h.Kind {
	case wire.Subscribe:
		f.subscribeDue, f.known = false, true
	case wire.Progress:
		f.source.allowed += f.owed
		f.progressDue, f.owed, f.ask = false, 0, 0
	case wire.Sleep:
		f.sleepDue = false
	case wire.Unsubscribe:
		f.left = true
	}
	return true
}
