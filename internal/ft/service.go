// Package ft is fault tolerance, after MPI's ULFM. It detects and announces failures, revokes communicators, and
// reaches agreement among survivors.
//
// The protocols are state machines in the packages below this one. This package feeds them notices, clock ticks and
// changes in peers' fates. One lock guards them all, and is taken before the message layer's.
package ft

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/modex"
	"github.com/volley/volley/pml"
)

var onParam = param.New("ft", "off",
	"Watch for failures with heartbeats, and tell every rank of each. \"volley run --ft\" sets it.",
	param.Bool)

// Config is what a Service needs.
type Config struct {
	Layer    pml.Layer
	Channel  *notice.Channel // among the job's ranks
	Launcher modex.Modex
	Logger   *slog.Logger
	Timeout  time.Duration
}

// A Service is one process's fault tolerance.
type Service struct {
	Config
	self     core.Name
	watching bool // the parameter ft
	handlers handlers
	ctx      context.Context // ends at Stop
	cancel   context.CancelFunc
	workers  sync.WaitGroup

	mu         sync.Mutex
	err        error // returned by every call, once this process has stopped or been excluded
	fates      map[core.Name]core.Fate
	active     map[*Comm]bool // those that are revoked or have an agreement
	progressed chan struct{}  // tells Close that a flood has advanced
	detector
}

// New returns a service that already handles notices and changes of fate. Heartbeats begin with Start.
func New(config Config, params param.Values) *Service {
	s := &Service{
		Config: config, self: config.Launcher.Self(), watching: onParam.Get(params),
		fates: map[core.Name]core.Fate{}, active: map[*Comm]bool{}, progressed: make(chan struct{}, 1),
	}
	s.unconfirmed, s.deferred = map[core.Name]time.Time{}, map[core.Name]bool{}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if launcher, ok := s.Launcher.(modex.Tolerant); ok && s.watching {
		launcher.ExpectFailures()
	}
	s.watchGroups = map[*watchGroup]bool{}
	s.newWatchGroup(s.Channel)
	return s
}

// Start is called once the job has formed. With ft on, it waits for links to both neighbours in the ring, so that they
// can tell this rank's Close from a crash however soon it comes.
func (s *Service) Start(ctx context.Context, world pml.Comm) error {
	if launcher, ok := s.Launcher.(modex.Failures); ok {
		s.workers.Go(func() { s.followLauncher(launcher) })
	}
	size := s.Channel.Group.Size()
	if !s.watching {
		return nil
	}
	s.tick()
	s.workers.Go(s.heartbeat)
	for _, distance := range [...]int{1, size - 1} {
		_, _ = world.Warm((s.self.Rank + distance) % size).Block(ctx) // one that cannot be reached has failed
	}
	return ctx.Err()
}

// Changed handles a change in a peer's fate.
func (s *Service) Changed(name core.Name, fate core.Fate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isNew := s.setFate(name, fate); isNew && fate == core.Failed {
		s.queueReport(name, "the connection to it broke")
	}
	s.flush()
}

// setFate passes a fate to the protocols, and reports whether it was new.
func (s *Service) setFate(name core.Name, fate core.Fate) bool {
	old := s.fates[name]
	if s.err != nil || old == fate || old == core.Failed || old == core.Closed && fate != core.Present {
		return false
	}
	if fate == core.Present {
		delete(s.fates, name)
		delete(s.deferred, name)
		return true
	}
	s.fates[name] = fate
	if fate == core.Blamed || fate == core.Failed && old != core.Blamed {
		s.handlers.call(name)
	}
	if fate == core.Failed && s.watching && name.Job == s.self.Job {
		s.unconfirmed[name] = time.Now()
	}
	for c := range s.watchGroups {
		c.setFate(name, fate)
	}
	s.signalProgress()
	if fate != core.Closed && s.stalled(time.Now()) {
		s.deferred[name] = true
	} else {
		s.tellComms(name)
	}
	return true
}

func (s *Service) tellComms(gone core.Name) {
	delete(s.deferred, gone)
	for c := range s.active {
		if rank, member := c.channel.Group.Rank(gone); member {
			c.lose(rank, s.fates[gone])
		}
	}
}

// declare cuts off a failed process, and reports whether the failure was new. It first sends the process a notice, in
// case it is still alive.
func (s *Service) declare(name core.Name, reason string) bool {
	if s.err != nil || s.fates[name] == core.Failed {
		return false
	}
	if name == s.self {
		s.exclude(reason)
		return false
	}
	for c := range s.watchGroups {
		if rank, member := c.channel.Group.Rank(name); member && len(s.Layer.Transports(name)) > 0 {
			c.sendFailures(rank, 0, []core.Name{name})
		}
	}
	fate := s.Layer.Fail(name, fmt.Errorf("%w: %s", core.ErrProcFailed, reason))
	return s.setFate(name, fate) && fate == core.Failed
}

// exclude stops this process's part in the job, because the others have declared it failed.
func (s *Service) exclude(reason string) {
	s.Logger.Warn("volley: this rank has been declared failed, and can take no further part", "reason", reason)
	s.halt(fmt.Errorf("%w: this rank has been declared failed (%s), so it is %w", core.ErrProcFailed, reason, core.ErrClosed))
	s.Layer.Fail(s.self, s.err)
	s.handlers.call(s.self)
}

func (s *Service) halt(err error) {
	if s.err == nil {
		s.err = err
		s.cancel()
		s.signalProgress()
		for c := range s.active {
			c.abandonAgreements(err)
		}
	}
}

func (s *Service) signalProgress() {
	select {
	case s.progressed <- struct{}{}:
	default:
	}
}

// Close stops the service once the revocations and failures that it announced have been acknowledged. Announcing a
// failure also connects it to its new watcher, which could otherwise take its Close for a crash.
func (s *Service) Close() error {
	defer s.Stop()
	defer s.reportUnconfirmed()
	if revoking, announcing := s.unacknowledged(); !revoking && !announcing {
		return nil
	}
	defer s.Layer.Attend()()
	for timedOut := false; ; {
		switch revoking, announcing := s.unacknowledged(); {
		case revoking && timedOut:
			return fmt.Errorf("%w: a member has not taken a revocation in %v (failure_timeout)", os.ErrDeadlineExceeded, s.Timeout)
		case !revoking && !announcing, timedOut:
			return nil
		}
		select {
		case <-s.progressed:
		case <-time.After(s.Timeout):
			timedOut = true
		}
	}
}

func (s *Service) unacknowledged() (revocation, failure bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.active {
		revocation = revocation || c.revocation != nil && !c.revocation.Settled()
	}
	for c := range s.watchGroups {
		failure = failure || !c.gossip.Settled() || s.watching && c.outdated
	}
	return s.err == nil && revocation, s.err == nil && failure
}

// Stop fails the agreements in progress with ErrClosed, and takes no further part.
func (s *Service) Stop() {
	s.mu.Lock()
	s.halt(core.ErrClosed)
	s.mu.Unlock()
	s.workers.Wait()
}

// Watching reports whether the parameter ft is on.
func (s *Service) Watching() bool { return s.watching }

// OnFailure registers a handler.
func (s *Service) OnFailure(f func(core.Name)) (remove func()) { return s.handlers.add(f) }
