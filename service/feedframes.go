package service

import (
	"cmp"
	"fmt"

	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/service/internal/topiclog"
	"github.com/volley/volley/service/internal/wire"
)

// This file has a feed take the frames of its server.

func (c *clientConn) deliverToFeed(h wire.Header, rest []byte) error {
	mark, bytes, ok := wire.ParseMark(rest)
	f := c.feeds[h.ID]
	switch {
	case !ok || f == nil:
		return wire.ErrCorrupt
	case h.Kind == wire.Subscribed && f.admitted && !f.subscribeDue:
		return f.takeAnswer(h, mark, bytes)
	case h.Kind == wire.Unsubscribe && f.left:
		if f.admitted {
			c.unanswered--
		}
		delete(c.feeds, f.id)
		c.admitFeeds()
	case h.Kind != wire.Run && h.Kind != wire.Rest && h.Kind != wire.Notice:
		return wire.ErrCorrupt
	case f.over || f.source == nil:
	case h.Kind == wire.Run:
		return f.source.beginRun(h, mark, bytes)
	case h.Kind == wire.Rest:
		return f.source.takePiece(bytes)
	default:
		return f.takeNotice(h.Detail, mark)
	}
	return nil
}

func (f *feed) takeNotice(notice uint8, final topiclog.Mark) error {
	src, s := f.source, f.subscription
	src.notices++
	switch notice {
	case wire.Published:
	case wire.Moved:
		f.followMove()
	case wire.PassedOver:
		src.passed, src.arriving = true, parcel{}
		s.bias.revoke()
	case wire.Ended:
		src.ended, src.final = true, final.Count
	default:
		return wire.ErrCorrupt
	}
	s.wake()
	return nil
}

// followMove asks for the new log at once, since the server may be gone by the next call of Next.
func (f *feed) followMove() {
	switch s := f.subscription; {
	case f.asking || s.closed != nil:
	case s.source != nil && s.source.server == f.conn.server:
		f.resume()
	default:
		f.subscribeFrom(f.source.start)
	}
}

func (f *feed) takeAnswer(h wire.Header, start topiclog.Mark, bytes []byte) error {
	grant, ok := wire.ParseGrant(bytes)
	c, s, status := f.conn, f.subscription, wire.Status(h.Detail)
	src := &source{feed: f, server: c.server, start: start, size: int(h.Number), allowed: wire.Window(int(h.Number))}
	if !ok || status == wire.OK && (src.size < topiclog.MinSize || src.size > topiclog.MaxSize) || grant.Log != 0 && f.flags&wire.Mapping == 0 {
		return wire.ErrCorrupt
	}
	c.unanswered--
	f.asking, f.admitted, f.source, f.owed, f.ticket = false, false, nil, 0, grant.Ticket
	defer c.admitFeeds()
	err := src.open(grant)
	switch {
	case f.over || status != wire.OK:
		src.close()
		f.refuse(status)
	case err != nil:
		c.end.warnOfRelay(s.name, err)
		f.flags &^= wire.Mapping
		f.subscribeFrom(start)
	default:
		f.source = src
		s.offer(src)
	}
	return nil
}

// open maps the files, if there are any.
func (src *source) open(grant wire.Grant) error {
	passer := src.feed.conn.link.Passer()
	if passer == nil || grant.Log == 0 {
		return nil
	}
	var fds [2]int
	var failed error
	for i, number := range [...]uint32{grant.Log, grant.Cursor} {
		fd, err := passer.Take(number)
		if err == nil {
			defer sys.Close(fd)
		}
		fds[i], failed = fd, cmp.Or(failed, err)
	}
	if failed != nil {
		return failed
	}
	page, err := topiclog.OpenCursor(fds[1])
	if err != nil {
		return err
	}
	src.log, err = topiclog.Open(fds[0], src.size)
	if err != nil {
		page.Close()
		return err
	}
	src.page = page
	return nil
}

// refuse tells a waiting caller why. A server that is shutting down leaves the subscription to the next.
func (f *feed) refuse(status wire.Status) {
	s := f.subscription
	switch {
	case f.over || status == wire.Unstarted:
	case status == wire.NotFound:
		s.refusal = ErrNotFound
	case status == wire.Refused:
		s.refusal = &describedError{fmt.Sprintf("the topic does not allow %v subscribers", s.policy), ErrRefused}
	case status == wire.Busy:
		s.refusal = fmt.Errorf("%w: a server may have %d subscriptions", ErrTooLong, maxSubscribers)
	default:
		s.refusal = wire.ErrCorrupt
	}
	f.unsubscribe()
}
