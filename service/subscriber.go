package service

import (
	"math/bits"
	"slices"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// maxSubscribers is a server's limit. Each may take one of the 65,530 mappings that Linux allows a process by default.
const maxSubscribers = 32 << 10

// A subscriber is a server's end of a subscription, from one Subscribe until the next with its ID, or an Unsubscribe.
type subscriber struct {
	inOutbox
	conn *serverConn
	id   uint16

	name     string
	policy   Policy
	flags    uint32
	from     topiclog.Mark
	ticket   wire.Ticket
	replaces *subscriber // until it is opened

	opened, answered bool
	status           wire.Status
	size             int
	grant            wire.Grant
	notices          uint8 // those that are due, as a set
	leaving          bool  // the client has unsubscribed, and is to get the same frame

	topic       *Topic           // nil unless it is one of that one's subscribers
	cursor      *topiclog.Cursor // a relay's follows the client's reports
	page        topiclog.CursorPage
	mapped      *topiclog.Log // the one that the client maps, which may since have been closed; nil for a relay
	changed     bool          // it is in the topic's list
	sleepy      bool          // it has asked to be watched
	everWatched bool          // so a publisher may be looking at its cursor
	passed      bool          // over
	relay

	// The topic's publishing guards these.
	watched  bool   // it is in the topic's list
	promised bool   // and may have been told so
	sleptAt  uint64 // a count of messages

	// Its pacing guards these.
	limit, capacity uint64

	limitSeen uint64
	stall     stall // since that changed
}

func (c *serverConn) deliverToSubscriber(h wire.Header, rest []byte) error {
	mark, bytes, ok := wire.ParseMark(rest)
	s := c.subscribers[h.ID]
	switch {
	case !ok || h.ID >= wire.MaxSubscriptions || s != nil && s.leaving:
		return wire.ErrCorrupt
	case h.Kind == wire.Subscribe:
		return c.takeSubscribe(h, mark, bytes)
	case s == nil:
		return wire.ErrCorrupt
	case h.Kind == wire.Unsubscribe:
		s.leave(false)
		s.leaving = true
	case h.Kind != wire.Progress && h.Kind != wire.Sleep:
		return wire.ErrCorrupt
	case s.topic == nil:
	case h.Kind == wire.Progress:
		return s.takeProgress(h, mark)
	case s.mapped != nil:
		s.topic.watchSoon(s)
	}
	c.queue(s)
	return nil
}

func (c *serverConn) takeSubscribe(h wire.Header, from topiclog.Mark, bytes []byte) error {
	s := &subscriber{
		conn: c, id: h.ID, policy: Policy(h.Number & wire.PolicyBits), flags: h.Number, from: from, replaces: c.subscribers[h.ID],
	}
	if len(bytes) != len(s.ticket)+int(h.Detail) || s.policy.check() != nil || s.replaces != nil && !s.replaces.answered {
		return wire.ErrCorrupt
	}
	if c.subscribers == nil {
		c.subscribers = map[uint16]*subscriber{}
	}
	s.ticket, s.name, c.subscribers[h.ID] = wire.Ticket(bytes), string(bytes[len(s.ticket):]), s
	c.queue(s)
	return nil
}

// open decides the answer. It waits for its turn to send, so that no files are made for a client whose link is full.
func (s *subscriber) open() {
	server, old := s.conn.server, s.replaces
	t := server.topics[s.name]
	renews := old != nil && old.topic == t && old.policy == s.policy
	switch {
	case t == nil:
		s.status = wire.NotFound
	case renews:
		s.join(t, old.passed)
	case t.closed.Load():
		s.status = wire.Unstarted
	case !slices.Contains(t.allowed, s.policy) && s.ticket != t.tickets[s.policy]:
		s.status = wire.Refused
	case server.subscribers >= maxSubscribers:
		s.status = wire.Busy
	default:
		s.join(t, false)
	}
	s.opened = true
	s.dropReplaced(false)
}

func (s *subscriber) dropReplaced(mayHold bool) {
	if old := s.replaces; old != nil {
		s.replaces = nil
		old.leave(mayHold)
	}
}

func (s *subscriber) join(t *Topic, passed bool) {
	s.topic, s.size, s.credit = t, t.log.Size, wire.Window(t.log.Size)
	s.grant.Ticket = t.tickets[s.policy]
	if s.flags&wire.Mapping != 0 && t.log.FD >= 0 && s.conn.link.Passer() != nil {
		if err := s.share(t.log); err != nil {
			s.conn.end.warnOfRelay(s.name, err)
		}
	}
	if s.mapped == nil {
		s.cursor = new(topiclog.Cursor)
		t.relays++
	}
	s.from = t.start(s, func(last, head topiclog.Mark) topiclog.Mark {
		resumes := s.flags&wire.FromMark != 0
		switch {
		case resumes && (!passed || s.from.Count > last.Count) && t.log.Has(s.from, head):
			return s.from
		case resumes || s.policy == Latest:
			return last
		}
		return head
	})
	s.next, t.subscribers = s.from, append(t.subscribers, s)
	s.conn.server.subscribers++
	if t.ended {
		s.notices |= 1 << wire.Ended
	}
	t.change(s)
}

// share passes the client a cursor and the log. The log comes last, so that a client never holds one that it has not been told of.
func (s *subscriber) share(log *topiclog.Log) error {
	page, fd, err := topiclog.NewCursor()
	if err != nil {
		return err
	}
	defer sys.Close(fd)
	passer := s.conn.link.Passer()
	s.grant.Cursor, err = passer.Pass(fd)
	if err == nil {
		s.grant.Log, err = passer.Pass(log.FD)
	}
	if err != nil {
		page.Close()
		return err
	}
	s.page, s.cursor, s.mapped = page, page.Cursor(), log
	return nil
}

// leave takes s from its topic. mayHold says that the client may be alive, and may still hold a message.
func (s *subscriber) leave(mayHold bool) {
	s.dropReplaced(mayHold)
	t := s.topic
	if t == nil {
		return
	}
	s.stopRelay()
	t.stopPacing(s, mayHold)
	s.topic, s.notices = nil, 0
	t.subscribers = without(t.subscribers, s)
	s.conn.server.subscribers--
	if s.mapped == nil {
		t.relays--
	}
	if s.everWatched {
		t.change(s)
		return
	}
	s.page.Close()
	t.changed = without(t.changed, s)
	t.tidySoon()
}

// passOver tells one that maps the log nothing. It will find that the log has moved.
func (s *subscriber) passOver() {
	t := s.topic
	t.server.links.Logger.Warn("volley: passing over a Reliable subscriber that has not read for failure_timeout",
		"topic", t.name, "client", s.conn.peer)
	t.passedOver++
	s.passed = true
	t.stopPacing(s, true)
	if s.mapped == nil {
		s.stopRelay()
		s.notify(wire.PassedOver)
	}
}

func (s *subscriber) notify(notice uint8) {
	s.notices |= 1 << notice
	s.conn.queue(s)
}

// due returns the kind of frame that is, or 0.
func (s *subscriber) due() wire.Kind {
	switch {
	case !s.answered && (s.opened || !s.leaving): // files that were passed need their answer
		return wire.Subscribed
	case s.leaving && s.conn.subscribers[s.id] == s:
		return wire.Unsubscribe
	case s.notices != 0:
		return wire.Notice
	case s.isRelaying():
		return wire.Run
	}
	return 0
}

func (s *subscriber) hasFrames() bool { return s.due() != 0 }

func (s *subscriber) sendNext() (sent bool) {
	c, h := s.conn, wire.Header{Kind: s.due(), ID: s.id}
	switch h.Kind {
	case wire.Subscribed:
		if !s.opened {
			s.open()
		}
		h.Detail, h.Number = uint8(s.status), uint32(s.size)
		_, sent = c.sendFrame(c.encodeMarked(h, s.from), s.grant.Append(nil))
		s.answered = sent
	case wire.Unsubscribe:
		_, sent = c.sendFrame(c.encodeMarked(h, topiclog.Mark{}), nil)
		if sent {
			delete(c.subscribers, s.id)
		}
	case wire.Notice:
		h.Detail = uint8(bits.TrailingZeros8(s.notices))
		_, sent = c.sendFrame(c.encodeMarked(h, s.topic.final), nil)
		if sent {
			s.notices &^= 1 << h.Detail
		}
	case wire.Run:
		return s.relayNext()
	}
	return sent
}
