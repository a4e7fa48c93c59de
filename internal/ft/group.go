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

// The notices within a circle.
const (
	ping     = notice.FirstKind + iota
	pong     // the number is my successor
	obituary // the body is members that have failed, and the number is the flood's round
	mourned  // the answer to an obituary
)

// A circle is processes that watch each other and share news of failures: a job, or a communicator
// that spans jobs. Its service's lock guards it.
type circle struct {
	service *Service
	line    *notice.Line
	ring    *ring.Ring
	gossip  *flood.Flood
	failed  []core.Name
	told    int  // how many of failed the gossip may name
	untold  bool // the gossip is out of date
}

func (s *Service) newCircle(line *notice.Line) *circle {
	c := &circle{service: s, line: line}
	me, _ := line.Group.Rank(s.self)
	c.ring = ring.New(line.Group.Size(), me,
		func(rank int) { line.Send(rank, notice.Notice{Kind: ping, WantsAnswer: true}) },
		func(rank int) { s.suspects = append(s.suspects, line.Group.Name(rank)) })
	c.gossip = flood.New(line.Group.Size(), me, func(rank int, round uint64) { c.sendObituary(rank, round, c.failed[:c.told]) })
	for name, fate := range s.fates {
		c.note(name, fate)
	}
	s.circles[c] = true
	line.Open(c.hear)
	return c
}

func (c *circle) close() {
	c.line.Close()
	delete(c.service.circles, c)
}

func (c *circle) note(name core.Name, fate core.Fate) {
	rank, member := c.line.Group.Rank(name)
	if !member {
		return
	}
	if fate == core.Failed {
		c.failed, c.untold = append(c.failed, name), true
	}
	c.gossip.Lose(rank)
	_, launcherTells := c.service.Launcher.(modex.Enforcer)
	launcherTells = launcherTells && name.Job == c.service.self.Job
	switch { // one that cannot be reached is left to fall silent
	case fate == core.Closed:
		c.ring.Closed(rank)
	case fate == core.Failed || fate == core.Vanished && launcherTells:
		c.ring.Failed(rank)
	case fate == core.Vanished:
		c.ring.Vanished(rank)
	}
}

func (c *circle) sendObituary(rank int, round uint64, names []core.Name) {
	failed, _ := core.GroupOf(slices.Clone(names))
	c.line.Send(rank, notice.Notice{Kind: obituary, Number: round, Body: core.AppendGroup(nil, failed), WantsAnswer: true})
}

func (c *circle) hear(source int, n notice.Notice) {
	s, from := c.service, c.line.Group.Name(source)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || s.fates[from] == core.Failed {
		return
	}
	switch n.Kind {
	case ping:
		c.gossip.Include(source) // it will not look at those that this member has passed over
		c.line.Send(source, notice.Notice{Kind: pong, Number: uint64(c.ring.Successor())})
	case pong:
		c.ring.Answer(source, int(n.Number%uint64(c.line.Group.Size())))
	case obituary:
		failed, _ := core.ParseGroup(n.Body)
		reason := fmt.Sprintf("%s says so", s.describe(from))
		if failed.Has(s.self) { // and then nothing else that it says may be passed on
			s.exclude(reason)
		}
		for name := range failed.All() {
			s.declare(name, reason)
		}
		c.line.Send(source, notice.Notice{Kind: mourned, Number: n.Number})
	case mourned:
		c.gossip.Answer(source, n.Number)
		s.stir()
	case notice.NoSuchLine:
		c.note(from, core.Closed)
		s.stir()
	}
	s.settle()
}
