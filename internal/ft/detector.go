package ft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft/internal/ring"
	"github.com/volley/volley/modex"
)

// A detector is the state with which a Service finds and announces failures.
type detector struct {
	watchGroups core.ByJob[*watchGroup] // all are under this process's job, among others
	outdated    map[*watchGroup]bool    // those whose gossip needs a new round
	suspects    []failureReport         // named by the rings, and not yet declared failed
	// The timeouts behind the verdicts that this process has taken from others. A peer whose own verdict it has rejected has 0:
	// if that one breaks with this process it proves nothing, and is not passed on.
	judgedBy map[core.Name]uint64
	barred   bool // the way to some peer has been, which matters to Start
	lastTick time.Time
	// After this process has stalled, the others may have declared it failed, so its broken links prove nothing. It
	// passes on no failure for this many more ticks. Ticks are counted, not time, which a second stall could use up.
	stallTicks int
	deferred   map[core.Name]core.Fate // losses kept from the communicators until then, since an agreement would pass them on

	reports []failureReport // not yet sent to the launcher
	// The failures that the launcher has not confirmed, and when each became known. They are reported again, because
	// the first reporter may fail before the launcher hears it, and the job would then never end.
	unconfirmed map[core.Name]time.Time
	confirmed   map[core.Name]bool
}

func newDetector() detector {
	return detector{
		watchGroups: core.ByJob[*watchGroup]{}, outdated: map[*watchGroup]bool{}, judgedBy: map[core.Name]uint64{},
		deferred: map[core.Name]core.Fate{}, unconfirmed: map[core.Name]time.Time{}, confirmed: map[core.Name]bool{},
	}
}

// timeoutBehind returns the timeout by which a peer was, or would be, declared failed.
func (s *Service) timeoutBehind(name core.Name) uint64 {
	if timeout, taken := s.judgedBy[name]; taken {
		return timeout
	}
	return uint64(s.Timeout)
}

func (s *Service) isUnproven(name core.Name) bool { return s.timeoutBehind(name) == 0 }

// accept reports whether to take a verdict that others have reached by some timeout, and if so notes that. No peer may make
// this process give itself up, and no other job may make it give up a rank of this one, unless it has ft on and that timeout
// is at least its own.
func (s *Service) accept(failed core.Name, timeout uint64, fromOtherJob bool) bool {
	protected := failed == s.self || failed.Job == s.self.Job && fromOtherJob
	if protected && (!s.watching || timeout < uint64(s.Timeout)) {
		return false
	}
	if s.fates[failed] != core.Failed {
		s.judgedBy[failed] = timeout
	}
	return true
}

// ticksAfterStall take at least half a timeout, even if the first tick comes at once.
const ticksAfterStall = ring.TicksPerTimeout/2 + 1

type failureReport struct {
	name   core.Name
	reason string
}

// queueReport queues a failure that this rank has detected, for the launcher.
func (s *Service) queueReport(name core.Name, reason string) {
	if s.watching && !s.isUnproven(name) {
		s.reports = append(s.reports, failureReport{name, reason})
	}
}

// declareAndReport declares a failure, and queues it for the launcher if it is new.
func (s *Service) declareAndReport(name core.Name, reason string) {
	if isNew := s.declare(name, reason); isNew {
		s.queueReport(name, reason)
	}
}

// flush declares the suspects failed, and sends the queued reports and announcements. Every event ends with it.
func (s *Service) flush() {
	for len(s.suspects) > 0 {
		suspects := s.suspects
		s.suspects = nil
		if arbiter, ok := s.Launcher.(modex.Arbiter); ok && s.err == nil {
			s.workers.Go(func() { s.declareOnceConfirmed(arbiter, suspects) })
		} else {
			s.declareAll(suspects)
		}
	}
	if !s.watching || s.err != nil || s.stalled(time.Now()) {
		return
	}
	if launcher, ok := s.Launcher.(modex.Enforcer); ok {
		for _, a := range s.reports {
			s.workers.Go(func() { _ = launcher.ReportFailure(s.ctx, a.name, a.reason) }) // the ranks have excluded it anyway
		}
	}
	s.reports = nil
	for c := range s.outdated {
		delete(s.outdated, c)
		c.announced = len(c.failed)
		c.gossip.Spread()
	}
}

func (s *Service) declareAll(suspects []failureReport) {
	for _, suspect := range suspects {
		delete(s.judgedBy, suspect.name)
		s.declareAndReport(suspect.name, suspect.reason)
	}
}

// declareOnceConfirmed first makes sure that it is not this rank which is cut off.
func (s *Service) declareOnceConfirmed(arbiter modex.Arbiter, suspects []failureReport) {
	_ = arbiter.Confirm(s.ctx) // an error means that this rank or the job is ending
	s.mu.Lock()
	defer s.mu.Unlock()
	s.declareAll(suspects)
	s.flush()
}

func (s *Service) missedTicks(now time.Time) bool {
	return !s.lastTick.IsZero() && now.Sub(s.lastTick) > s.Timeout
}

func (s *Service) stalled(now time.Time) bool { return s.stallTicks > 0 || s.missedTicks(now) }

// RecentlyStalled reports whether this process has stalled for so long that the others may have declared it failed
// without its knowing. It first handles the notices that have arrived, in case one of them says so.
func (s *Service) RecentlyStalled() bool {
	s.Channel.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	excluded := errors.Is(s.err, core.ErrProcFailed)
	return !excluded && s.stalled(time.Now())
}

func (s *Service) heartbeat() {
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
	s.stallTicks = max(s.stallTicks-1, 0)
	if s.missedTicks(now) {
		s.stallTicks = ticksAfterStall
	}
	if s.stallTicks == 0 {
		for name, fate := range s.deferred {
			s.tellComms(name, fate)
		}
	}
	s.lastTick = now
	for _, name := range s.takeUnconfirmed(now.Add(-s.Timeout / 4)) {
		s.queueReport(name, reasonFromPeers)
	}
	for c := range s.watchGroups[s.self.Job] {
		c.ring.Tick()
	}
	s.flush()
}

const reasonFromPeers = "the other ranks have given up on it"

func (s *Service) takeUnconfirmed(knownBy time.Time) (names []core.Name) {
	for name, since := range s.unconfirmed {
		if !since.After(knownBy) {
			names = append(names, name)
			delete(s.unconfirmed, name)
		}
	}
	return names
}

// reportUnconfirmed sends the unconfirmed failures to the launcher when this rank closes.
func (s *Service) reportUnconfirmed() {
	s.mu.Lock()
	names := s.takeUnconfirmed(time.Now())
	trusted := s.err == nil && !s.stalled(time.Now())
	s.mu.Unlock()
	if launcher, ok := s.Launcher.(modex.Enforcer); ok && trusted {
		for _, name := range names {
			_ = launcher.ReportFailure(s.ctx, name, reasonFromPeers) // the ranks have excluded it anyway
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
			if rank >= 0 && rank < s.Channel.Group.Size() {
				s.declare(s.Channel.Group.Name(rank), "the launcher says so")
				delete(s.unconfirmed, s.Channel.Group.Name(rank))
				s.confirmed[s.Channel.Group.Name(rank)] = true
			}
		}
		s.flush()
		s.mu.Unlock()
	}
}

// awaitArbiter keeps a rank that has lost its launcher from going on without the ranks on the launcher's side, however it
// has come to take them for failed.
func (s *Service) awaitArbiter(ctx context.Context, failed []core.Name) error {
	s.mu.Lock()
	settled := !slices.ContainsFunc(failed, func(name core.Name) bool { return !s.confirmed[name] })
	s.mu.Unlock()
	arbiter, ok := s.Launcher.(modex.Arbiter)
	if !ok || settled {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	err := arbiter.Confirm(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.err, err)
}
