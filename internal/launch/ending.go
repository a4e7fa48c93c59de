package launch

import (
	"errors"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys/proc"
)

// flushTimeout bounds the wait for last writes, which are dropped if they take longer.
const flushTimeout = 500 * time.Millisecond

// An endReason says why a job ended early. The zero value means success.
type endReason struct {
	status  int
	line    string // for the launcher to print
	err     string // for Run to return
	host    *host  // whose agent's output is added to err
	aborted bool
	quiet   bool // the job was ended for a cause outside it, which is reported there
}

func (v endReason) outcome() (status int, err error) {
	if v.host != nil {
		v.err += v.host.agentOutput().Indented("  " + v.host.Name + ": ")
	}
	if v.err != "" {
		err = errors.New(v.err)
	}
	return v.status, err
}

// explanation is the line or the error, and is empty for success.
func (v endReason) explanation() string {
	if _, err := v.outcome(); err != nil {
		return err.Error()
	}
	return v.line
}

func endedFromOutside(why string) endReason {
	return endReason{status: control.StatusFailed, line: why, quiet: true}
}

func refused(r control.Refusal) endReason { return endReason{status: r.Status, err: r.Why} }

func stoppedBy(sig syscall.Signal) endReason {
	return endReason{status: control.StatusSignal + int(sig), line: "the job was ended by " + pmi.SignalName(sig)}
}

func brokenOutput(err error) endReason {
	if errors.Is(err, syscall.EPIPE) { // the reader has seen enough
		return endReason{status: control.StatusSignal + int(syscall.SIGPIPE)}
	}
	return endReason{status: control.StatusFailed, err: "cannot write the job's output: " + err.Error()}
}

func (l *launcher) signalRanks(sig syscall.Signal) {
	l.broadcast(control.Signal{Name: proc.SignalName(sig), Ending: l.ending()})
}

func (l *launcher) ending() bool { return l.reason.status != 0 }

// end asks the ranks to end, unless the job was ending already.
func (l *launcher) end(v endReason, sig syscall.Signal) {
	l.endOnFailure(true) // an earlier failure takes precedence
	l.terminate(v, sig)
}

func (l *launcher) terminate(v endReason, sig syscall.Signal) {
	if l.ending() {
		return
	}
	l.reason = v
	for _, h := range l.hosts {
		if h.stage < ready {
			h.finish(errNotNeeded)
		}
	}
	l.signalRanks(sig)
	l.startGrace()
	l.cancelSpawns(nil, v.aborted)
}

// loseHost gives up a host that has not finished. That is reported in place of a rank's failure that is still being
// traced, since it is the likely cause.
func (l *launcher) loseHost(h *host, cause error) {
	if h.stage == finished {
		return
	}
	v := h.failure(cause)
	h.finish(cause)
	for _, number := range h.Ranks {
		l.relay.Leave(number, pmi.VerbFailed)
	}
	if l.FT && l.unready == 0 && !l.ending() {
		l.dropHost(h, cause)
	} else {
		l.terminate(v, syscall.SIGTERM)
	}
}

func (l *launcher) startGrace() {
	if !l.graceStarted {
		l.graceStarted = true
		l.later(l.Grace, l.kill)
	}
}

func (l *launcher) kill() {
	if !l.killed {
		l.killed = true
		l.broadcast(control.Kill{})
	}
}
