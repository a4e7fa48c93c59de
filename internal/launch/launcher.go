package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/launch/tree"
	"github.com/volley/volley/internal/pmi"
)

// RunHelperIfAsked does a daemon's or a router's work and exits, if Run started this process for that. Call it
// first in main.
func RunHelperIfAsked() {
	daemon.RunIfAsked()
	tree.RunIfAsked()
}

// ignorable are the signals that a Go program goes on ignoring if it starts so, as under nohup or a script's "&".
var ignorable = []syscall.Signal{syscall.SIGHUP, syscall.SIGINT}

// Run runs a job and those that it spawns to their end, and returns the status to exit with. Meanwhile it forwards this
// process's signals. If ctx ends, the job is killed.
//
// A job that fails is explained in one line on job.Stderr. An error means that the job could not
// be run, that a host was lost, or that ctx ended; it is the caller's to print, and comes with a
// non-zero status. The program's main must call RunHelperIfAsked.
func Run(ctx context.Context, job Job) (status int, err error) {
	defer growDescriptorTable()()
	job = job.withDefaults()
	places, given, err := job.place(ctx)
	if err != nil {
		return StatusUsage, err
	}
	planner, v := newPlanner(job)
	if v.status != 0 {
		return v.outcome()
	}
	l, err := newLauncher(planner, places)
	if err != nil {
		return control.StatusFailed, fmt.Errorf("cannot start the job's daemons: %w", err)
	}

	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT)
	for _, sig := range ignorable {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)
	brokenPipes := make(chan os.Signal, 1) // caught, so that a write fails and the job ends in order
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)

	sup := &supervisor{first: l, allocation: given, events: make(chan event, 64), due: make(chan func())}
	l.supervisor = sup
	sup.run(ctx, signals)
	if sup.cancelled {
		return control.StatusFailed, ctx.Err()
	}
	return sup.outcome()
}

// A launcher is the state of one job.
type launcher struct {
	Job
	*supervisor
	number    int // the first job is 0
	planner   *planner
	hosts     []*host
	ranks     []rank
	exchange  *pmi.Exchange
	relay     *pmi.Relay
	multiHost bool // some host is not this one

	routes

	unready         int       // hosts that have not said Ready
	progressed      time.Time // when a host last came a stage further
	started, exited int       // ranks
	formed          bool      // a barrier has ended
	retired         bool
	holding         bool // the first barrier is held for a debugger

	losses
	failed         []*rank   // in the order noticed
	awaitingStatus bool      // it waits for exit statuses before it names the first failure
	graceStarted   bool      // the time to kill is set
	reason         endReason // why the job is ending, once it is
	killed         bool
	timers         []*time.Timer

	origin        *spawnRequest              // nil for the first job
	spawnRequests map[spawnKey]*spawnRequest // made by its own ranks
}

type rank struct {
	number   int
	host     *host
	pid      int
	innerPID int // behind a wrapper
	closed   bool
	evicted  bool // another rank or its daemon has declared it failed
	lost     bool
	exited   bool   // or lost
	how      string // describes its end, if that was a fault
	fault    *pmi.Fault
	after    []int // the ranks that went before its fault

	reportTopic int // 0 until it has offered to say what it waits for
}

func newLauncher(planner *planner, places []placement.Host) (*launcher, error) {
	planner.window = control.Window(len(places))
	l := &launcher{
		Job: planner.job, planner: planner, ranks: make([]rank, len(planner.programOf)),
		spawnRequests: map[spawnKey]*spawnRequest{}, unready: len(places),
	}
	hostOf := make([]int, len(l.ranks))
	for i, place := range places {
		h := &host{Host: place, job: l, own: place.Local && !l.needsStep(len(places))}
		l.hosts = append(l.hosts, h)
		for _, number := range h.Ranks {
			l.ranks[number], hostOf[number] = rank{number: number, host: h}, i
		}
	}
	l.ranks[0].host.connectInput(l.Stdin)
	l.exchange = pmi.NewExchange(hostOf, func(fault pmi.Fault) { l.record(fault, nil) })
	l.relay = pmi.NewRelay(func(number int, note pmi.Note) { l.ranks[number].tell(note) })
	return l, l.chooseRoutes()
}

func (r *rank) tell(note pmi.Note) { r.host.send(control.Note{Rank: r.number, Note: note}) }

// launch starts the job's daemons.
func (l *launcher) launch() {
	l.jobs = append(l.jobs, l)
	l.connect()
	l.later(l.launchTimeout(), l.failUnready)
}

// later runs work after a delay, unless the job has retired by then.
func (l *launcher) later(delay time.Duration, work func()) {
	l.timers = append(l.timers, l.after(delay, func() {
		if !l.retired {
			work()
		}
	}))
}

// take acts on an event of one of the job's hosts, and on what follows from it.
func (l *launcher) take(e event) {
	if e.from == nil {
		l.connected--
		l.logTree()
	} else {
		l.handle(e.from, e.message)
	}
	l.endOnFailure(l.connected == 0)
	if l.connected == 0 {
		l.retire()
	}
	l.admit()
}

// retire removes a job whose daemons have all exited.
func (l *launcher) retire() {
	l.retired = true
	l.jobs = slices.DeleteFunc(l.jobs, func(other *launcher) bool { return other == l })
	for _, timer := range l.timers {
		timer.Stop()
	}
	for _, s := range l.spawnRequests {
		if !s.launched {
			s.close("the job that asked for it has ended")
		}
	}
	l.survived = l.survived || (l.formed || l == l.first) && !l.ending() && l.hasSurvivor()
	if l != l.first {
		l.retireSpawned()
	} else if l.reason.line != "" && !l.reason.quiet {
		l.output.say(l.reason.line)
	}
}

// failUnready ends a job that some host has not prepared for in time. Logins take turns and a tree has levels, so the
// default time counts from the last progress.
func (l *launcher) failUnready() {
	if left := l.launchTimeout() - time.Since(l.progressed); l.LaunchTimeout == 0 && left > 0 {
		l.later(left, l.failUnready)
		return
	}
	late := slices.DeleteFunc(slices.Clone(l.hosts), func(h *host) bool { return h.stage >= ready || h.own })
	if len(late) == 0 {
		return
	}
	slices.SortStableFunc(late, func(a, b *host) int { return cmp.Compare(a.stage, b.stage) })
	cause := fmt.Sprintf("no answer in %v (--launch-timeout)", l.launchTimeout())
	if len(late) > 1 {
		cause += fmt.Sprintf(", nor from %d more, such as %s", len(late)-1, late[1].Name)
	}
	l.loseHost(late[0], errors.New(cause))
}
