// Package ft is fault tolerance: it learns of failures and spreads the word, revokes communicators, and
// reaches agreement among survivors.
//
// The protocols are state machines in the packages below this one. This one gives them notices, time
// and the fates of peers, all under one lock, which comes before the message layer's.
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
	Line     *notice.Line // among the job's ranks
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

	mu      sync.Mutex
	err     error // of every call, once this process takes no further part
	fates   map[core.Name]core.Fate
	active  map[*Comm]bool // those that are revoked or have an agreement
	stirred chan struct{}  // tells Close that a flood has advanced
	detector
}

// New returns a service that takes notices and fates, and has yet to be started.
func New(config Config, params param.Values) *Service {
	s := &Service{
		Config: config, self: config.Launcher.Self(), watching: onParam.Get(params),
		fates: map[core.Name]core.Fate{}, active: map[*Comm]bool{}, stirred: make(chan struct{}, 1),
	}
	s.unconfirmed, s.withheld = map[core.Name]time.Time{}, map[core.Name]bool{}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if launcher, ok := s.Launcher.(modex.Tolerant); ok && s.watching {
		launcher.ExpectFailures()
	}
	s.circles = map[*circle]bool{}
	s.newCircle(s.Line)
	return s
}

// Start is called once the job has formed. With ft it returns when this rank has links to both of its
// neighbours, so that they can tell its Close from a crash however soon it comes.
func (s *Service) Start(ctx context.Context, world pml.Comm) error {
	if launcher, ok := s.Launcher.(modex.Failures); ok {
		s.workers.Go(func() { s.followLauncher(launcher) })
	}
	size := s.Line.Group.Size()
	if !s.watching {
		return nil
	}
	s.tick()
	s.workers.Go(s.beat)
	for _, distance := range [...]int{1, size - 1} {
		_, _ = world.Warm((s.self.Rank + distance) % size).Block(ctx) // one that cannot be reached has failed
	}
	return ctx.Err()
}

// Changed takes a peer's new fate.
func (s *Service) Changed(name core.Name, fate core.Fate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.note(name, fate) && fate == core.Failed {
		s.accuse(name, "the connection to it broke")
	}
	s.settle()
}

// note gives a fate to the protocols, and reports whether it was news.
func (s *Service) note(name core.Name, fate core.Fate) bool {
	old := s.fates[name]
	if s.err != nil || old == fate || old == core.Failed || old == core.Closed && fate != core.Present {
		return false
	}
	if s.fates[name] = fate; fate == core.Present {
		delete(s.fates, name)
		delete(s.withheld, name)
		return true
	}
	if fate == core.Blamed || fate == core.Failed && old != core.Blamed {
		s.handlers.call(name)
	}
	if fate == core.Failed && s.watching && name.Job == s.self.Job {
		s.unconfirmed[name] = time.Now()
	}
	for c := range s.circles {
		c.note(name, fate)
	}
	s.stir()
	if fate != core.Closed && s.dazed(time.Now()) {
		s.withheld[name] = true
	} else {
		s.tellComms(name)
	}
	return true
}

func (s *Service) tellComms(gone core.Name) {
	delete(s.withheld, gone)
	for c := range s.active {
		if rank, member := c.line.Group.Rank(gone); member {
			c.lose(rank, s.fates[gone])
		}
	}
}

// declare breaks with a process that has failed, and reports whether that was news. If it is alive, it
// may yet read why.
func (s *Service) declare(name core.Name, reason string) bool {
	if s.err != nil || s.fates[name] == core.Failed {
		return false
	}
	if name == s.self {
		s.exclude(reason)
		return false
	}
	for c := range s.circles {
		if rank, member := c.line.Group.Rank(name); member && len(s.Layer.Transports(name)) > 0 {
			c.sendObituary(rank, 0, []core.Name{name})
		}
	}
	fate := s.Layer.Fail(name, fmt.Errorf("%w: %s", core.ErrProcFailed, reason))
	return s.note(name, fate) && fate == core.Failed
}

// exclude ends this process's part in the job, which has gone on without it.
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
		s.stir()
		for c := range s.active {
			c.abandonAgreements(err)
		}
	}
}

func (s *Service) stir() {
	select {
	case s.stirred <- struct{}{}:
	default:
	}
}

// Close waits until the members that this one told of a revocation or a failure have heard, and stops.
// The second also gives it a link to a new watcher, which could otherwise take it for dead.
func (s *Service) Close() error {
	defer s.Stop()
	defer s.reportUnconfirmed()
	if revoking, mourning := s.owes(); !revoking && !mourning {
		return nil
	}
	defer s.Layer.Attend()()
	for patient := true; ; {
		switch revoking, mourning := s.owes(); {
		case revoking && !patient:
			return fmt.Errorf("%w: a member has not taken a revocation in %v (failure_timeout)", os.ErrDeadlineExceeded, s.Timeout)
		case !revoking && !mourning, !patient:
			return nil
		}
		select {
		case <-s.stirred:
		case <-time.After(s.Timeout):
			patient = false
		}
	}
}

func (s *Service) owes() (revocation, obituary bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.active {
		revocation = revocation || c.revocation != nil && !c.revocation.Settled()
	}
	for c := range s.circles {
		obituary = obituary || !c.gossip.Settled() || s.watching && c.untold
	}
	return s.err == nil && revocation, s.err == nil && obituary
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
