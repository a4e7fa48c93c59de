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
	failureNotice // Body is verdicts, and Number is the flood's round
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
		if fate != core.Unreachable && c.ring.Missed(rank, fate == core.Vanished) {
			s.suspects = append(s.suspects, failureReport{name, fmt.Sprintf("%s came to watch it, and could not reach it", s.describe(s.self))})
		}
	case fate == core.Closed:
		c.gossip.Lose(rank)
		c.ring.Closed(rank)
	case fate == core.Failed:
		if !s.isUnproven(name) {
			c.failed, s.outdated[c] = append(c.failed, name), true
		}
		c.gossip.Lose(rank)
		c.ring.Failed(rank)
	default: // a blamed member is left to time out
		c.gossip.Lose(rank)
	}
}

func (c *watchGroup) sendFailures(rank int, round uint64, names []core.Name) {
	verdicts := make([]verdict, len(names))
	for i, name := range names {
		verdicts[i] = verdict{name.Job, int64(name.Rank), c.service.timeoutBehind(name)}
	}
	body, _ := binary.Append(nil, binary.LittleEndian, verdicts) // fails only for other types
	c.channel.Send(rank, notice.Notice{Kind: failureNotice, Number: round, Body: body, WantsAnswer: true})
}

// A verdict is a failed process, and the timeout by which it was judged, in nanoseconds.
type verdict struct {
	Job     uint64
	Rank    int64
	Timeout uint64
}

func (v verdict) name() core.Name { return core.Name{Job: v.Job, Rank: int(v.Rank)} }

// takeFailures acts on the whole verdicts in the body of a failureNotice.
func (s *Service) takeFailures(from core.Name, body []byte) {
	verdicts := make([]verdict, len(body)/binary.Size(verdict{}))
	_, _ = binary.Decode(body, binary.LittleEndian, verdicts) // which body is long enough for
	if i := slices.IndexFunc(verdicts, func(v verdict) bool { return v.name() == s.self }); i > 0 {
		verdicts[0], verdicts[i] = verdicts[i], verdicts[0] // so that a process which is excluded passes on none of the others
	}
	for _, v := range verdicts {
		if s.accept(v.name(), v.Timeout, from.Job != s.self.Job) {
			s.declare(v.name(), fmt.Sprintf("%s says so", s.describe(from)))
		} else {
			s.judgedBy[from] = 0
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
