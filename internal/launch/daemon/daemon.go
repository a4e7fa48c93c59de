package daemon

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/registry"
	"github.com/volley/volley/internal/sys/proc"
)

// KillTimeout bounds the wait for a process that SIGKILL does not end: one that belongs to
// another user, or is stuck in the kernel.
const KillTimeout = 2 * time.Second

// A daemon runs its share of one job. Other goroutines reach it only through its channels, its pmi.Server and its
// faultReporter.
type daemon struct {
	control.Plan
	launcher *control.Channel
	flow     *control.Flow
	paths    map[int]string // where each program is
	copyErr  error          // from storing a program that the launcher sent
	cpus     [][]int        // like ranks; nil leaves all unbound

	ranks   []rank // in rising order
	started int    // they start in that order
	byPID   map[int]*rank

	server *pmi.Server
	uplink *uplink
	relay  *relay
	faults *faultReporter
	output *output
	input  *input

	children    chan os.Signal
	due         chan func()      // from timers
	killTimeout <-chan time.Time // when to give up on what was killed

	begun     bool // by Start
	stopped   bool // by SIGTSTP, which a rank that started now would miss
	ending    bool // no more ranks start
	pingAll   bool
	childless bool
	killed    bool
	gaveUp    bool
	done      bool // the launcher has been told so
}

func newDaemon(plan control.Plan, launcher *control.Channel) (*daemon, error) {
	flow := control.NewFlow(plan.Window, launcher.Send)
	d := &daemon{
		flow:      flow,
		Plan:      plan,
		launcher:  launcher,
		paths:     map[int]string{},
		byPID:     map[int]*rank{},
		uplink:    newUplink(launcher, newPinger(plan.Timeout)),
		relay:     newRelay(launcher),
		output:    &output{flow: flow, chunk: min(plan.Window, largestChunk)},
		children:  make(chan os.Signal, 1),
		due:       make(chan func()),
		childless: true,
	}
	for _, number := range slices.Sorted(maps.Keys(plan.Ranks)) {
		d.ranks = append(d.ranks, rank{number: number, program: plan.Ranks[number]})
	}
	for _, name := range plan.Ignored {
		signal.Ignore(proc.SignalByName(name))
	}
	signal.Notify(d.children, syscall.SIGCHLD)
	var inputErr, faultsErr error
	d.input, inputErr = newInput(plan.Input)
	d.faults, faultsErr = newFaultReporter(launcher)
	d.server = pmi.Share{Store: plan.Store, Size: plan.Size, Programs: plan.Ranks}.NewServer(d.uplink, d.faults.report)
	return d, errors.Join(inputErr, faultsErr, proc.AdoptOrphans())
}

// run returns when the launcher has gone, and so have the ranks and all that they started.
func (d *daemon) run(orders <-chan control.Message) (err error) {
	silent := make(chan bool, 1)
	if d.Remote {
		go func() { silent <- d.launcher.WatchLauncher(d.Timeout) }()
	}
	var pingTicks <-chan time.Time
	if strings.HasPrefix(d.Store, pmi.TolerantStore) {
		pingTicks = time.Tick(d.uplink.pinger.interval())
	}
	always := make(chan struct{})
	close(always)
	for {
		var startMore, outputDone <-chan struct{}
		switch {
		case d.begun && !d.ending && d.started < len(d.ranks):
			if !d.stopped {
				startMore = always
			}
		case !d.gaveUp && !d.childless:
		case orders == nil:
			return err
		case (d.begun || d.ending) && !d.done:
			outputDone = d.output.done(d.killed)
		}

		var disconnected bool
		select {
		case <-startMore:
			d.startNext()
		case <-d.children:
			d.reap()
		case work := <-d.due:
			work()
		case order, connected := <-orders:
			if connected {
				err = d.handle(order)
			}
			disconnected = !connected || err != nil
		case disconnected = <-silent:
			err = fmt.Errorf("the launcher was silent for %v (failure_timeout is %v)", control.DaemonLimit(d.Timeout), d.Timeout)
		case <-pingTicks:
			d.ping()
		case <-d.killTimeout:
			d.gaveUp = true
			d.kill()
		case <-outputDone:
			d.done = true
			d.launcher.Send(control.Done{})
		}
		if disconnected {
			orders = nil
			d.launcher.Close() // the ranks are not to blame for what follows
			d.flow.Close()
			if d.started > 0 && !d.done {
				d.kill()
			}
			d.ending = true
		}
	}
}

func (d *daemon) handle(order control.Message) error {
	switch order := order.(type) {
	case control.File:
		if d.copyErr == nil {
			d.copyErr = d.store(order)
		}
	case control.Prepare:
		d.launcher.Send(d.prepare())
	case control.Start:
		d.begun = true
	case control.Signal:
		sig := proc.SignalByName(order.Name)
		if sig == syscall.SIGTSTP || sig == syscall.SIGCONT {
			d.stopped = sig == syscall.SIGTSTP
			d.launcher.SetPeerStopped(d.stopped)
		}
		d.ending = d.ending || order.Ending
		d.signalRanks(sig)
	case control.Kill:
		d.kill()
	case control.Release:
		d.uplink.forget()
		go d.server.Release() // a rank need not be reading
	case control.Evict:
		d.evict(order)
	case control.PingAll:
		d.pingAll = true
	case control.Lost:
		d.handleLost(order.Ranks)
	case control.Note:
		d.server.Post(order.Rank, order.Note)
	case registry.Message:
		d.relay.answer(order)
	case control.Value:
		d.uplink.answer(order)
	case control.Data:
		if d.input.relayed == nil {
			return fmt.Errorf("the launcher sent input for rank %d, which takes none here", order.Rank)
		}
		d.input.relayed.Add(d.flow, order)
	case control.Credit:
		return d.flow.Credit(order)
	default:
		return fmt.Errorf("the launcher sent a %T, which is not for a daemon", order)
	}
	return nil
}

// kill ends every process of the job. Those that left its session are found as their parents die.
func (d *daemon) kill() {
	if !d.killed {
		d.killed, d.ending = true, true
		d.killTimeout = time.After(KillTimeout)
	}
	d.signalRanks(syscall.SIGKILL)
	proc.KillSession(os.Getpid())
	proc.KillChildren()
}
