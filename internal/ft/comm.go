package ft

import (
	"slices"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft/internal/flood"
	"github.com/volley/volley/internal/ft/internal/ring"
	"github.com/volley/volley/internal/notice"
)

// The notices among a communicator's members.
const (
	revokeNotice    = notice.FirstKind + iota // Number is the flood's round
	revokeAck                                 // acknowledges a revokeNotice
	agreeNotice                               // Body is a message of agreement Number
	subscribeNotice                           // the sender waits in lazy agreement Number
	withdrawNotice                            // the sender takes no further part in agreement Number
	probeNotice                               // only makes a link, or fails to
)

// A Comm is the fault-tolerant side of one communicator. Its service's lock guards it.
type Comm struct {
	service       *Service
	channel       *notice.Channel
	rank          int
	freed, closed bool // the channel closes after Free, once any revocation has been acknowledged

	watchGroup *watchGroup // if it spans jobs

	onRevoke   func()
	revocation *flood.Flood // nil until it is revoked
	unrevoked  map[int]bool // the members that it has missed, though they may be there

	reached    [sequences]uint64     // how many agreements of each sequence this member has reached
	agreements map[uint64]*agreement // the unfinished ones, including those that only other members have begun
}

// NewComm opens channel, in which this process is rank. onRevoke is called at most once, before Free.
func (s *Service) NewComm(channel *notice.Channel, rank int, onRevoke func()) *Comm {
	c := &Comm{service: s, channel: channel, rank: rank, onRevoke: onRevoke}
	channel.Open(c.handleNotice)
	return c
}

// Watch starts failure detection among the members, on another channel. It is for a communicator that spans jobs.
func (c *Comm) Watch(channel *notice.Channel) {
	s := c.service
	s.mu.Lock()
	defer s.mu.Unlock()
	c.watchGroup = s.newWatchGroup(channel)
	s.outdated[c.watchGroup] = true // sending connects this member to its watcher before it can close
	s.flush()
}

// Revoke calls onRevoke here, and soon at every other member.
func (c *Comm) Revoke() {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	if !c.freed {
		c.revoke()
	}
}

func (c *Comm) revoke() {
	if c.revocation != nil || c.service.err != nil {
		return
	}
	c.onRevoke()
	c.revocation = flood.New(c.channel.Group.Size(), c.rank, func(rank int, round uint64) {
		c.channel.Send(rank, notice.Notice{Kind: revokeNotice, Number: round, WantsAnswer: true})
	})
	c.unrevoked = map[int]bool{}
	c.eachGone(func(rank int, _ core.Fate) { c.revocation.Lose(rank) })
	c.revocation.Spread()
	c.updateActive()
}

// Free fails the agreements in progress. A revocation goes on until it has been acknowledged.
func (c *Comm) Free() {
	c.service.mu.Lock()
	defer c.service.mu.Unlock()
	c.freed = true
	if c.watchGroup != nil {
		c.watchGroup.close()
	}
	c.abandonAgreements(core.ErrClosed)
}

// updateActive keeps c in the active set while it has work, and closes its channel once it is freed and has none.
func (c *Comm) updateActive() {
	s := c.service
	switch {
	case c.freed && (c.revocation == nil || c.revocation.Settled() && len(c.unrevoked) == 0):
		c.closed = true
		c.channel.Close()
		delete(s.active, c)
	case c.revocation != nil || len(c.agreements) > 0:
		s.active[c] = true
	default:
		delete(s.active, c)
	}
}

func (c *Comm) eachGone(f func(rank int, fate core.Fate)) {
	for rank, fate := range core.Among(c.channel.Group, c.service.fates) {
		if !c.service.defers(c.channel.Group.Name(rank)) {
			f(rank, fate)
		}
	}
}

func (s *Service) defers(name core.Name) bool { return s.deferred[name] != core.Present }

// regain sends a member that has come within reach what it has missed.
func (c *Comm) regain(rank int) {
	if c.revocation != nil {
		c.revocation.Skip(rank) // in case that was deferred
		c.revocation.Include(rank)
	}
	for _, a := range c.agreements {
		a.Retell(rank)
	}
}

func (c *Comm) revokeAgain(rank int) {
	s := c.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.unrevoked[rank] && s.err == nil && !s.closing {
		c.revocation.Include(rank)
	}
}

// lose passes over a member that has gone. One that is only out of reach matters to those who were trying to reach it.
func (c *Comm) lose(rank int, fate core.Fate) {
	switch {
	case c.revocation == nil:
	case fate.OutOfReach():
		delete(c.unrevoked, rank)
		if missed := c.revocation.Skip(rank); missed && fate != core.Vanished {
			c.unrevoked[rank] = true
			time.AfterFunc(c.service.Timeout/ring.TicksPerTimeout, func() { c.revokeAgain(rank) })
		}
	default:
		delete(c.unrevoked, rank)
		c.revocation.Lose(rank)
		if fate == core.Failed { // it may have died before forwarding the revocation
			c.revocation.Spread()
		}
	}
	c.service.signalProgress()
	for _, a := range c.agreements {
		if fate.OutOfReach() && !a.HasTold(rank) && !a.probed[rank] {
			if rank == c.nextRank() { // which could not take a lazy agreement's subscription
				a.trigger()
			}
			continue
		} else if fate.OutOfReach() {
			c.probeAfter(a, rank)
		}
		if slices.Contains(a.Waiting(), rank) {
			c.declareIfBlamed(rank)
		}
		a.Lose(rank, fate == core.Closed)
		a.trigger()
		c.finishIfDecided(a)
	}
	c.updateActive()
}

func (c *Comm) handleNotice(source int, n notice.Notice) {
	s := c.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return
	}
	if c.closed { // the notice was in flight when the channel closed
		if n.WantsAnswer {
			c.channel.Send(source, notice.Notice{Kind: notice.NoSuchChannel})
		}
		return
	}
	switch n.Kind {
	case revokeNotice:
		c.revoke()
		c.channel.Send(source, notice.Notice{Kind: revokeAck, Number: n.Number})
	case revokeAck:
		if c.revocation != nil {
			c.revocation.Answer(source, n.Number)
			delete(c.unrevoked, source)
			s.signalProgress()
		}
	case notice.NoSuchChannel:
		c.lose(source, core.Closed)
	case agreeNotice, subscribeNotice, withdrawNotice:
		c.handleAgreement(source, n)
	}
	c.updateActive()
}
