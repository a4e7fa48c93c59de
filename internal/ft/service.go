// Package ft is fault tolerance, after MPI's ULFM. It detects and announces failures, revokes communicators, and
// reaches agreement among survivors.
//
// The protocols are state machines in the packages below this one. This package feeds them notices, clock ticks and
// changes in peers' fates. One lock guards them all, and is taken before the message layer's.
package ft

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft/internal/flood"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/modex"
	"github.com/volley/volley/pml"
)

var onParam = param.New("ft", "off",
	"Watch for failures with heartbeats, and tell every rank of each. \"volley run --ft\" sets it.",
	param.Bool)

// On reports whether the parameter ft is on.
func On(params param.Values) bool { return onParam.Get(params) }

// Config is what a Service needs.
type Config struct {
	Layer    pml.Layer
	Channel  *notice.Channel // among the job's ranks
	Launcher modex.Modex
	Logger   *slog.Logger
	Timeout  time.Duration
	Describe func(...core.Name) string // for errors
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
	err        error                   // returned by every call, once this process has stopped or been excluded
	fates      map[core.Name]core.Fate // only those that last
	active     map[*Comm]bool          // those that are revoked or have an agreement
	closing    bool
	progressed chan struct{} // tells Close that a flood has advanced
	detector
}

// New returns a service that already handles notices and changes of fate. Heartbeats begin with Start.
func New(config Config, params param.Values) *Service {
	s := &Service{
		Config: config, self: config.Launcher.Self(), watching: onParam.Get(params),
		fates: map[core.Name]core.Fate{}, active: map[*Comm]bool{}, progressed: make(chan struct{}, 1),
	}
	s.detector = newDetector()
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if launcher, ok := s.Launcher.(modex.Tolerant); ok && s.watching {
		launcher.ExpectFailures()
	}
	s.newWatchGroup(s.Channel)
	return s
}

// Start is called once the job has formed. With ft on, it waits for links to both neighbours in the ring, so that they
// can tell this rank's Close from a crash however soon it comes. A neighbour that is silent has failed, but one to which the
// way is barred, by a firewall for example, fails Start.
func (s *Service) Start(ctx context.Context, world pml.Comm) error {
	if launcher, ok := s.Launcher.(modex.Failures); ok {
		s.workers.Go(func() { s.followLauncher(launcher) })
	}
	if !s.watching {
		return nil
	}
	s.tick()
	s.workers.Go(s.heartbeat)
	size := s.Channel.Group.Size()
	var unreachable error
	for _, h := range [...]request.Handle{world.Warm((s.self.Rank + 1) % size), world.Warm((s.self.Rank + size - 1) % size)} {
		if _, err := h.Block(ctx); errors.Is(err, core.ErrUnreachable) {
			unreachable = err
		} else if err != nil && ctx.Err() != nil {
			return err
		}
	}
	s.Channel.Flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.barred && unreachable != nil {
		return unreachable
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
	switch {
	case s.err != nil || fate != core.Present && (old == fate || old >= core.Failed):
		return false
	case fate == core.Present:
		delete(s.fates, name)
		delete(s.judgedBy, name)
	case !fate.OutOfReach():
		s.fates[name] = fate
	}
	if fate == core.Blamed || fate == core.Failed && old != core.Blamed {
		s.handlers.call(name)
	}
	if fate == core.Failed && s.watching && name.Job == s.self.Job && !s.isUnproven(name) {
		s.unconfirmed[name] = time.Now()
	}
	s.barred = s.barred || fate == core.Unreachable
	for c := range s.watchGroups[name.Job] {
		c.setFate(name, fate)
	}
	s.signalProgress()
	if fate != core.Closed && fate != core.Present && s.stalled(time.Now()) {
		s.deferred[name] = fate
	} else {
		s.tellComms(name, fate)
	}
	return true
}

func (s *Service) tellComms(name core.Name, fate core.Fate) {
	delete(s.deferred, name)
	for c := range s.active {
		rank, member := c.channel.Group.Rank(name)
		switch {
		case !member:
		case fate == core.Present:
			c.regain(rank)
		default:
			c.lose(rank, fate)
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
	for c := range s.watchGroups[name.Job] {
		if rank, member := c.channel.Group.Rank(name); member && !s.isUnproven(name) && len(s.Layer.Contact(name).Transports) > 0 {
			c.sendFailures(rank, 0, []core.Name{name})
		}
	}
	fate := s.Layer.Fail(name, fmt.Errorf("%w: %s", core.ErrProcFailed, reason))
	if fate == core.Present { // it has been forgotten
		delete(s.judgedBy, name)
		return false
	}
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
func (s *Service) Close(patience *core.Patience) error {
	defer s.Stop()
	defer s.reportUnconfirmed()
	s.beginClose()
	cause := core.ErrUnreachable
	if len(s.unacknowledged()) > 0 {
		defer s.Layer.Attend()()
		if givenUp := patience.Await(s.unacknowledged, s.awaitProgress); givenUp != nil {
			cause = patience.Err()
		}
	}
	if names := s.unrevoked(); names != nil {
		return fmt.Errorf("a revocation has not reached %s: %w", s.Describe(names...), cause)
	}
	return nil
}

// beginClose gives each member that a revocation has missed one last try.
func (s *Service) beginClose() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closing = true
	for c := range s.active {
		for rank := range c.unrevoked {
			c.revocation.Include(rank)
		}
	}
}

func (s *Service) awaitProgress(ctx context.Context) {
	select {
	case <-s.progressed:
	case <-ctx.Done():
	}
}

// unrevoked returns the peers that a revocation has not reached, in order.
func (s *Service) unrevoked() (names []core.Name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.active {
		if c.revocation != nil && s.err == nil {
			for _, rank := range slices.AppendSeq(c.revocation.Unanswered(), maps.Keys(c.unrevoked)) {
				names = append(names, c.channel.Group.Name(rank))
			}
		}
	}
	slices.SortFunc(names, core.CompareNames)
	return slices.Compact(names)
}

// unacknowledged returns the peers that are being told of a revocation or a failure, and have yet to answer.
func (s *Service) unacknowledged() core.Late {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return nil
	}
	late := core.Late{}
	add := func(f *flood.Flood, g core.Group) {
		for _, rank := range f.Unanswered() {
			late[g.Name(rank)] = s.Layer.Delayed(g.Name(rank))
		}
	}
	if s.watching {
		for c := range s.watchGroups[s.self.Job] {
			add(c.gossip, c.channel.Group)
		}
		// One that has probably left is not worth a timeout. If it is there after all, the ranks that stay tell it.
		maps.DeleteFunc(late, func(name core.Name, _ bool) bool { return s.Layer.Refuses(name) })
		if len(s.outdated) > 0 { // it waits out a stall
			late[s.self] = false
		}
	}
	for c := range s.active {
		if c.revocation != nil {
			add(c.revocation, c.channel.Group)
		}
	}
	return late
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
