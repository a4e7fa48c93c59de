package launch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/sys/proc"
)

// A family is the job that Run was given, which is the first, and all that were spawned since. It and its
// launchers belong to the goroutine in run.
type family struct {
	first    *launcher
	jobs     []*launcher // those that have not retired
	begotten int         // how many were spawned
	site     site
	queued   []*spawning // for slots
	output   *output
	events   chan event
	due      chan func() // from timers and other goroutines
	over     context.Context
	inquiry  *inquiry // nil unless the ranks have been asked to report

	stopped     verdict // why all jobs are ending, once they are
	stopping    bool
	childStatus int  // of the first spawned job that counts as failed
	survived    bool // some rank did, with FT

	asked     bool // a signal has asked the jobs to end
	forced    bool // and they have been killed
	hurried   bool // leave without waiting for the output to be read
	cancelled bool
}

// run returns when every daemon has gone and the output is written.
func (f *family) run(ctx context.Context, signals <-chan os.Signal) {
	var end context.CancelFunc
	f.over, end = context.WithCancel(context.Background())
	defer end()
	f.output = newOutput(f.first.Stdout, f.first.Stderr, f.first.TagOutput)
	f.first.launch()
	if f.first.Timeout > 0 {
		defer f.after(f.first.Timeout, f.timeOut).Stop()
	}
	cancelled := ctx.Done()
	var written <-chan struct{}
	var abandon <-chan time.Time
	for {
		f.reviewInquiry()
		if len(f.jobs) == 0 && written == nil {
			f.conclude()
			written = f.output.close(f.stopped.line)
		}
		if written != nil && f.hurried && abandon == nil {
			abandon = time.After(lastWordPatience)
		}
		select {
		case e := <-f.events:
			e.from.job.take(e)
		case work := <-f.due:
			work()
		case sig := <-signals:
			f.receive(sig.(syscall.Signal))
		case err := <-f.output.broken:
			f.stop(brokenOutput(err), syscall.SIGTERM)
		case <-cancelled:
			cancelled, f.cancelled = nil, true
			f.stop(verdict{status: control.StatusFailed}, syscall.SIGKILL)
			f.hurry()
		case <-abandon:
			return
		case <-written:
			if len(f.output.broken) > 0 { // the last writes count too
				f.stop(brokenOutput(<-f.output.broken), syscall.SIGTERM)
			}
			return
		}
	}
}

// post has run's goroutine do some work, unless that has returned. It is for other goroutines.
func (f *family) post(work func()) {
	select {
	case f.due <- work:
	case <-f.over.Done():
	}
}

func (f *family) after(delay time.Duration, work func()) *time.Timer {
	return time.AfterFunc(delay, func() { f.post(work) })
}

func (f *family) timeOut() {
	if slices.ContainsFunc(f.jobs, func(l *launcher) bool { return l.exited < len(l.ranks) }) {
		f.inquire(func() {
			f.stop(verdict{status: control.StatusTimeout, line: fmt.Sprintf("the job ran past its timeout of %v", f.first.Timeout)}, syscall.SIGTERM)
		})
	}
}

// stop ends every job, and returns those that were ending already. Their verdicts stand.
func (f *family) stop(v verdict, sig syscall.Signal) (ending []*launcher) {
	for _, l := range f.jobs {
		if l.blame(true); l.ending() {
			ending = append(ending, l)
		}
	}
	if !f.stopping && (len(f.jobs) == 0 || len(ending) < len(f.jobs)) {
		f.stopped = v
	}
	f.stopping = true
	for _, l := range slices.Backward(f.jobs) { // children first, or they would get their parent's SIGTERM
		l.pronounce(dismissal("the launcher is ending all jobs"), sig)
	}
	return ending
}

// receive takes a signal to the launcher. One that ends the jobs does not wait for an earlier inquiry.
func (f *family) receive(sig syscall.Signal) {
	switch sig {
	case syscall.SIGQUIT:
		f.inquire(func() { f.obey(sig) })
	case syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP:
		f.endInquiry()
		f.obey(sig)
	default:
		f.obey(sig)
	}
}

// obey acts on a signal.
func (f *family) obey(sig syscall.Signal) {
	forwardTo := f.jobs
	switch {
	case sig == syscall.SIGUSR1 && f.first.holding:
		f.first.release()
		return
	case sig != syscall.SIGINT && sig != syscall.SIGTERM && sig != syscall.SIGHUP && sig != syscall.SIGQUIT:
	case f.forced || len(f.jobs) > 0 && !slices.ContainsFunc(f.jobs, func(l *launcher) bool { return !l.killed }):
		f.stop(stoppedBy(sig), sig)
		f.hurry()
		return
	case f.asked && sig == syscall.SIGINT:
		f.force()
		return
	default:
		f.asked, forwardTo = true, f.stop(stoppedBy(sig), sig)
		f.after(f.first.Grace, f.force)
	}
	for _, l := range forwardTo {
		l.signalRanks(sig)
	}
	if sig == syscall.SIGTSTP {
		f.suspend()
	}
}

func (f *family) force() {
	f.forced = true
	for _, l := range f.jobs {
		l.kill()
	}
	f.after(daemon.KillPatience, f.hurry)
}

// suspend stops this process, once the daemons have been told why it will be silent.
func (f *family) suspend() {
	unsent := func(h *host) bool { return h.channel != nil && !h.channel.Idle() }
	begun := time.Now()
	for _, l := range f.jobs {
		for slices.ContainsFunc(l.hosts, unsent) && time.Since(begun) < lastWordPatience {
			time.Sleep(time.Millisecond)
		}
	}
	proc.Kill(os.Getpid(), syscall.SIGSTOP)
}

// hurry hangs up on the daemons, which then kill their ranks and drop their output.
func (f *family) hurry() {
	f.hurried = true
	for _, l := range f.jobs {
		for _, h := range l.hosts {
			h.stage = finished
			h.dismiss(errFinished)
		}
	}
}

// conclude is called when all jobs have ended. With FT, a survivor of any of them will do.
func (f *family) conclude() {
	if f.first.FT && !f.survived && !f.stopping && !f.first.ending() {
		f.stopped = verdict{status: f.first.lostStatus, line: noSurvivor}
	}
}

// outcome is what Run returns. The first job's own failure counts for most.
func (f *family) outcome() (status int, err error) {
	if v := f.first.verdict; v.status != 0 && !v.quiet {
		return v.outcome()
	}
	if f.stopped.status != 0 {
		return f.stopped.outcome()
	}
	return cmp.Or(f.first.badStatus, f.childStatus), nil
}
