package launch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/sys/proc"
)

// A supervisor runs the job that Run was given, called the first, and all jobs spawned since. Only the goroutine in run
// uses it and its launchers.
type supervisor struct {
	first      *launcher
	jobs       []*launcher // those that have not retired
	spawnCount int         // how many were spawned
	allocation allocation
	queued     []*spawnRequest // waiting for free slots
	output     *output
	events     chan event
	due        chan func() // from timers and other goroutines
	over       context.Context
	query      *query // nil unless the ranks have been asked to report

	stopped     endReason // why all jobs are ending, once they are
	stopping    bool
	childStatus int  // of the first spawned job that counts as failed
	survived    bool // with FT: some rank has survived

	departed bool // some rank has closed or exited

	asked        bool // a signal has asked the jobs to end
	forced       bool // and they have been killed
	disconnected bool // leave without waiting for the output to be read
	cancelled    bool
}

// run returns when every daemon has gone and the output is written.
func (s *supervisor) run(ctx context.Context, signals <-chan os.Signal) {
	var end context.CancelFunc
	s.over, end = context.WithCancel(context.Background())
	defer end()
	s.output = newOutput(s.first.Stdout, s.first.Stderr, s.first.TagOutput)
	s.first.launch()
	if s.first.Timeout > 0 {
		defer s.after(s.first.Timeout, s.timeOut).Stop()
	}
	cancelled := ctx.Done()
	var written <-chan struct{}
	var giveUp <-chan time.Time
	for {
		s.checkQuery()
		if len(s.jobs) == 0 && written == nil {
			s.checkSurvivors()
			written = s.output.close(s.stopped.line)
		}
		if written != nil && s.disconnected && giveUp == nil {
			giveUp = time.After(flushTimeout)
		}
		select {
		case e := <-s.events:
			e.job.take(e)
		case work := <-s.due:
			work()
		case sig := <-signals:
			s.handleSignal(sig.(syscall.Signal))
		case err := <-s.output.broken:
			s.stop(brokenOutput(err), syscall.SIGTERM)
		case <-cancelled:
			cancelled, s.cancelled = nil, true
			s.stop(endReason{status: control.StatusFailed}, syscall.SIGKILL)
			s.disconnectAll()
		case <-giveUp:
			return
		case <-written:
			if len(s.output.broken) > 0 { // the last writes count too
				s.stop(brokenOutput(<-s.output.broken), syscall.SIGTERM)
			}
			return
		}
	}
}

// post hands work from another goroutine to run. The work is dropped if run has returned.
func (s *supervisor) post(work func()) {
	select {
	case s.due <- work:
	case <-s.over.Done():
	}
}

func (s *supervisor) after(delay time.Duration, work func()) *time.Timer {
	return time.AfterFunc(delay, func() { s.post(work) })
}

func (s *supervisor) timeOut() {
	if slices.ContainsFunc(s.jobs, func(l *launcher) bool { return l.exited < len(l.ranks) }) {
		s.queryRanks(func() {
			s.stop(endReason{status: control.StatusTimeout, line: fmt.Sprintf("the job ran past its timeout of %v", s.first.Timeout)}, syscall.SIGTERM)
		})
	}
}

// stop ends every job. It returns those that were ending already, which keep their own reasons.
func (s *supervisor) stop(v endReason, sig syscall.Signal) (ending []*launcher) {
	for _, l := range s.jobs {
		l.endOnFailure(true)
		if l.ending() {
			ending = append(ending, l)
		}
	}
	if !s.stopping && (len(s.jobs) == 0 || len(ending) < len(s.jobs)) {
		s.stopped = v
	}
	s.stopping = true
	for _, l := range slices.Backward(s.jobs) { // children first, or they would get their parent's SIGTERM
		l.terminate(endedFromOutside("the launcher is ending all jobs"), sig)
	}
	return ending
}

// handleSignal takes a signal to the launcher. One that ends the jobs does not wait for an earlier query.
func (s *supervisor) handleSignal(sig syscall.Signal) {
	switch sig {
	case syscall.SIGQUIT:
		s.queryRanks(func() { s.applySignal(sig) })
	case syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP:
		s.endQuery()
		s.applySignal(sig)
	default:
		s.applySignal(sig)
	}
}

// applySignal acts on a signal.
func (s *supervisor) applySignal(sig syscall.Signal) {
	forwardTo := s.jobs
	switch {
	case sig == syscall.SIGUSR1 && s.first.holding:
		s.first.release()
		return
	case sig != syscall.SIGINT && sig != syscall.SIGTERM && sig != syscall.SIGHUP && sig != syscall.SIGQUIT:
	case s.forced || len(s.jobs) > 0 && !slices.ContainsFunc(s.jobs, func(l *launcher) bool { return !l.killed }):
		s.stop(stoppedBy(sig), sig)
		s.disconnectAll()
		return
	case s.asked && sig == syscall.SIGINT:
		s.killAll()
		return
	default:
		s.asked, forwardTo = true, s.stop(stoppedBy(sig), sig)
		s.after(s.first.Grace, s.killAll)
	}
	for _, l := range forwardTo {
		l.signalRanks(sig)
	}
	if sig == syscall.SIGTSTP {
		s.suspend()
	}
}

func (s *supervisor) killAll() {
	s.forced = true
	for _, l := range s.jobs {
		l.kill()
	}
	s.after(daemon.KillTimeout, s.disconnectAll)
}

// suspend stops this process, once the daemons have been told why it will be silent.
func (s *supervisor) suspend() {
	begun := time.Now()
	for _, l := range s.jobs {
		for l.hasUnsent() && time.Since(begun) < flushTimeout {
			time.Sleep(time.Millisecond)
		}
	}
	proc.Kill(os.Getpid(), syscall.SIGSTOP)
}

// disconnectAll hangs up on the daemons, which then kill their ranks and drop their output.
func (s *supervisor) disconnectAll() {
	s.disconnected = true
	for _, l := range s.jobs {
		for _, h := range l.hosts {
			h.finish(agent.ErrFinished)
		}
	}
}

// checkSurvivors is called when all jobs have ended. With FT, the run succeeds if a rank of any job has survived.
func (s *supervisor) checkSurvivors() {
	if s.first.FT && !s.survived && !s.stopping && !s.first.ending() {
		s.stopped = endReason{status: s.first.lostStatus, line: noSurvivor}
	}
}

// outcome is what Run returns. The first job's own failure takes precedence.
func (s *supervisor) outcome() (status int, err error) {
	if v := s.first.reason; v.status != 0 && !v.quiet {
		return v.outcome()
	}
	if s.stopped.status != 0 {
		return s.stopped.outcome()
	}
	return cmp.Or(s.first.badStatus, s.childStatus), nil
}
