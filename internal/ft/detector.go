package ft

import (
	"errors"
	"fmt"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft/internal/ring"
	"github.com/volley/volley/modex"
)

// A detector is what a Service needs in order to find failures and spread the word.
type detector struct {
	circles  map[*circle]bool
	suspects []core.Name // that the rings have named
	lastTick time.Time
	// After a stall, the others may have given up on this rank, whose broken links then prove nothing.
	// So for this many ticks it keeps its judgements to itself. A further stall could use up a span of time.
	daze     int
	withheld map[core.Name]bool // from the communicators, since an agreement would pass the losses on

	accusations []accusation // that the launcher has yet to hear
	// The failures that the launcher has yet to confirm, and when each became known. An accuser may itself
	// fail before the launcher has heard it, and the job could then never end.
	unconfirmed map[core.Name]time.Time
}

// dazeTicks last half a timeout at least, though the first may come at once.
const dazeTicks = ring.TicksPerTimeout/2 + 1

type accusation struct {
	name   core.Name
	reason string
}

// accuse is for failures on this rank's own evidence.
func (s *Service) accuse(name core.Name, reason string) {
	if s.watching {
		s.accusations = append(s.accusations, accusation{name, reason})
	}
}

// expel declares a failure and, if that was news, accuses the process. It reports whether it was.
func (s *Service) expel(name core.Name, reason string) bool {
	news := s.declare(name, reason)
	if news {
		s.accuse(name, reason)
	}
	return news
}

// settle acts on what the protocols have found, once they have all been told.
func (s *Service) settle() {
	for len(s.suspects) > 0 {
		name := s.suspects[0]
		s.suspects = s.suspects[1:]
		reason := fmt.Sprintf("it did not answer %s for %v (failure_timeout)", s.describe(s.self), s.Timeout)
		if s.fates[name] == core.Vanished {
			reason = fmt.Sprintf("it was gone when %s came to watch it", s.describe(s.self))
		}
		s.expel(name, reason)
	}
	if !s.watching || s.err != nil || s.dazed(time.Now()) {
		return
	}
	if launcher, ok := s.Launcher.(modex.Enforcer); ok {
		for _, a := range s.accusations {
			s.workers.Go(func() { _ = launcher.ReportFailure(s.ctx, a.name, a.reason) }) // the ranks have excluded it anyway
		}
	}
	s.accusations = nil
	for c := range s.circles {
		if c.untold {
			c.told, c.untold = len(c.failed), false
			c.gossip.Spread()
		}
	}
}

func (s *Service) dazed(now time.Time) bool {
	if !s.lastTick.IsZero() && now.Sub(s.lastTick) > s.Timeout {
		s.daze = dazeTicks
	}
	return s.daze > 0
}

// Doubted reports whether the others may have given up on this process, which has not been told. It first
// waits for the notices that have come, so that a process which has been told can send nothing more.
func (s *Service) RecentlyStalled() bool {
	s.Line.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	excluded := errors.Is(s.err, core.ErrProcFailed)
	return !excluded && s.dazed(time.Now())
}

func (s *Service) beat() {
	ticks := time.NewTicker(s.Timeout / ring.TicksPerTimeout)
	defer ticks.Stop()
	for {
		select {
		case <-ticks.C:
			s.tick()
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Service) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.daze = max(s.daze-1, 0)
	if !s.dazed(now) {
		for name := range s.withheld {
			s.tellComms(name)
		}
	}
	s.lastTick = now
	for _, name := range s.takeUnconfirmed(now.Add(-s.Timeout / 4)) {
		s.accuse(name, hearsay)
	}
	for c := range s.circles {
		c.ring.Tick()
	}
	s.settle()
}

const hearsay = "the other ranks have given up on it"

func (s *Service) takeUnconfirmed(knownBy time.Time) (names []core.Name) {
	for name, since := range s.unconfirmed {
		if !since.After(knownBy) {
			names = append(names, name)
			delete(s.unconfirmed, name)
		}
	}
	return names
}

// reportUnconfirmed is a closing rank's last word to the launcher.
func (s *Service) reportUnconfirmed() {
	s.mu.Lock()
	names := s.takeUnconfirmed(time.Now())
	trusted := s.err == nil && !s.dazed(time.Now())
	s.mu.Unlock()
	if launcher, ok := s.Launcher.(modex.Enforcer); ok && trusted {
		for _, name := range names {
			_ = launcher.ReportFailure(s.ctx, name, hearsay) // the ranks have excluded it anyway
		}
	}
}

// describe names a process for an error.
func (s *Service) describe(name core.Name) string {
	if name.Job == s.self.Job {
		return fmt.Sprint("rank ", name.Rank)
	}
	return fmt.Sprintf("rank %d of job %016x", name.Rank, name.Job)
}

func (s *Service) followLauncher(launcher modex.Failures) {
	for {
		ranks, err := launcher.AwaitFailures(s.ctx)
		if err != nil {
			return
		}
		s.mu.Lock()
		for _, rank := range ranks {
			if rank >= 0 && rank < s.Line.Group.Size() {
				s.declare(s.Line.Group.Name(rank), "the launcher says so")
				delete(s.unconfirmed, s.Line.Group.Name(rank))
			}
		}
		s.settle()
		s.mu.Unlock()
	}
}
