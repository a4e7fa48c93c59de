package ft

import (
	"fmt"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft/internal/flood"
	"github.com/volley/volley/internal/ft/internal/ring"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/modex"
)

// The notices within a watchGroup.
const (
	ping          = notice.FirstKind + iota
	pong          // Number is the sender's successor
	failureNotice // Body is a group of failed members, and Number is the flood's round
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
	announced int  // how many of failed may be announced
	outdated  bool // the gossip needs a new round
}

func (s *Service) newWatchGroup(channel *notice.Channel) *watchGroup {
	c := &watchGroup{service: s, channel: channel}
	me, _ := channel.Group.Rank(s.self)
	c.ring = ring.New(channel.Group.Size(), me,
		func(rank int) { channel.Send(rank, notice.Notice{Kind: ping, WantsAnswer: true}) },
		func(rank int) { s.suspects = append(s.suspects, channel.Group.Name(rank)) })
	c.gossip = flood.New(channel.Group.Size(), me, func(rank int, round uint64) { c.sendFailures(rank, round, c.failed[:c.announced]) })
	for name, fate := range s.fates {
		c.setFate(name, fate)
	}
	s.watchGroups[c] = true
	channel.Open(c.handleNotice)
	return c
}

func (c *watchGroup) close() {
	c.channel.Close()
	delete(c.service.watchGroups, c)
}

func (c *watchGroup) setFate(name core.Name, fate core.Fate) {
	rank, member := c.channel.Group.Rank(name)
	if !member {
		return
	}
	if fate == core.Failed {
		c.failed, c.outdated = append(c.failed, name), true
	}
	c.gossip.Lose(rank)
	_, launcherTells := c.service.Launcher.(modex.Enforcer)
	launcherTells = launcherTells && name.Job == c.service.self.Job
	switch { // an unreachable member is left to time out
	case fate == core.Closed:
		c.ring.Closed(rank)
	case fate == core.Failed || fate == core.Vanished && launcherTells:
		c.ring.Failed(rank)
	case fate == core.Vanished:
		c.ring.Vanished(rank)
	}
}

func (c *watchGroup) sendFailures(rank int, round uint64, names []core.Name) {
	failed, _ := core.GroupOf(slices.Clone(names))
	c.channel.Send(rank, notice.Notice{Kind: failureNotice, Number: round, Body: core.AppendGroup(nil, failed), WantsAnswer: true})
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
		failed, _ := core.ParseGroup(n.Body)
		reason := fmt.Sprintf("%s says so", s.describe(from))
		if failed.Has(s.self) { // first, so that the other failures in the notice are not passed on
			s.exclude(reason)
		}
		for name := range failed.All() {
			s.declare(name, reason)
		}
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
