package ft

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft/internal/flood"
	"github.com/volley/volley/internal/ft/internal/ring"
	"github.com/volley/volley/internal/notice"
)

// The notices within a watchGroup.
const (
	ping          = notice.FirstKind + iota
	pong          // Number is the sender's successor
	failureNotice // Body is the sender's ownTimeout in 8 bytes, and a group of failed members. Number is the flood's round.
	failureAck    // acknowledges a failureNotice
)

// A watchGroup is a set of processes that send each other heartbeats and news of failures: a job, or a communicator
// that spans jobs. Its service's lock guards it.
type watchGroup struct {
	service   *Service
	channel   *notice.Channel
	ring      *ring.Ring
	gossip    *flood.Flood
	failed    []core.Name
	announced int // how many of failed may be announced
}

func (s *Service) newWatchGroup(channel *notice.Channel) *watchGroup {
	c := &watchGroup{service: s, channel: channel}
	me, _ := channel.Group.Rank(s.self)
	c.ring = ring.New(channel.Group.Size(), me,
		func(rank int) { channel.Send(rank, notice.Notice{Kind: ping, WantsAnswer: true}) },
		c.suspect,
		func(rank int) bool { return s.Layer.Delayed(channel.Group.Name(rank)) })
	c.gossip = flood.New(channel.Group.Size(), me, func(rank int, round uint64) { c.sendFailures(rank, round, c.failed[:c.announced]) })
	for rank, fate := range core.Among(channel.Group, s.fates) {
		c.setFate(channel.Group.Name(rank), fate)
	}
	s.watchGroups.Add(channel.Group, c)
	channel.Open(c.handleNotice)
	return c
}

func (c *watchGroup) close() {
	c.channel.Close()
	c.service.watchGroups.Remove(c.channel.Group, c)
	delete(c.service.outdated, c)
}

func (c *watchGroup) suspect(rank int) {
	s := c.service
	reason := fmt.Sprintf("it did not answer %s for %v (failure_timeout)", s.describe(s.self), s.Timeout)
	s.suspects = append(s.suspects, failureReport{c.channel.Group.Name(rank), reason})
}

func (c *watchGroup) setFate(name core.Name, fate core.Fate) {
	s := c.service
	rank, member := c.channel.Group.Rank(name)
	switch {
	case !member:
	case fate == core.Present:
		c.gossip.Include(rank)
	case fate.OutOfReach():
		c.gossip.Skip(rank)
		if (fate != core.Unreachable || s.started) && c.ring.Missed(rank, fate == core.Vanished) {
			s.suspects = append(s.suspects, failureReport{name, fmt.Sprintf("%s came to watch it, and could not reach it", s.describe(s.self))})
		}
	case fate == core.Closed:
		c.gossip.Lose(rank)
		c.ring.Closed(rank)
	case fate == core.Failed:
		if !s.unproven[name] {
			c.failed, s.outdated[c] = append(c.failed, name), true
		}
		c.gossip.Lose(rank)
		c.ring.Failed(rank)
	default: // a blamed member is left to time out
		c.gossip.Lose(rank)
	}
}

func (c *watchGroup) sendFailures(rank int, round uint64, names []core.Name) {
	failed, _ := core.GroupOf(slices.Clone(names))
	body := core.AppendGroup(binary.LittleEndian.AppendUint64(nil, c.service.ownTimeout()), failed)
	c.channel.Send(rank, notice.Notice{Kind: failureNotice, Number: round, Body: body, WantsAnswer: true})
}

// takeFailures acts on the body of a failureNotice, unless that is damaged.
func (s *Service) takeFailures(from core.Name, body []byte) {
	var timeout uint64
	length, err := binary.Decode(body, binary.LittleEndian, &timeout)
	if err != nil {
		return
	}
	failed, _ := core.ParseGroup(body[length:])
	reason := fmt.Sprintf("%s says so", s.describe(from))
	if failed.Has(s.self) && s.accepts(s.self, timeout, false) { // first, so that the other failures in the notice are not passed on
		s.exclude(reason)
	}
	for name := range failed.All() {
		if s.accepts(name, timeout, from.Job != s.self.Job) {
			s.declare(name, reason)
		} else {
			s.unproven[from] = true
		}
	}
}

func (c *watchGroup) handleNotice(source int, n notice.Notice) {
	s, from := c.service, c.channel.Group.Name(source)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || s.fates[from] == core.Failed {
		return
	}
	switch n.Kind {
	case ping:
		c.gossip.Include(source) // the sender does not watch the members that this one has skipped, so it must be told of them
		c.channel.Send(source, notice.Notice{Kind: pong, Number: uint64(c.ring.Successor())})
	case pong:
		c.ring.Answer(source, int(n.Number%uint64(c.channel.Group.Size())))
	case failureNotice:
		s.takeFailures(from, n.Body)
		c.channel.Send(source, notice.Notice{Kind: failureAck, Number: n.Number})
	case failureAck:
		c.gossip.Answer(source, n.Number)
		s.signalProgress()
	case notice.NoSuchChannel:
		c.setFate(from, core.Closed)
		s.signalProgress()
	}
	s.flush()
}
