package launch

import (
	"errors"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/sys/proc"
)

// lastWordPatience bounds a wait for writes that are worth making only if they are quick.
const lastWordPatience = 500 * time.Millisecond

// A verdict says why a job ended early. The zero verdict is success.
type verdict struct {
	status  int
	line    string // for the launcher to print
	err     string // for Run to return
	host    *host  // whose agent may have said more
	aborted bool
	quiet   bool // the job was ended for a cause outside it, which is reported there
}

func (v verdict) outcome() (status int, err error) {
	if v.host != nil {
		v.err += v.host.said.indented("  " + v.host.Name + ": ")
	}
	if v.err != "" {
		err = errors.New(v.err)
	}
	return v.status, err
}

// explanation is the line or the error, and is empty for success.
func (v verdict) explanation() string {
	if _, err := v.outcome(); err != nil {
		return err.Error()
	}
	return v.line
}

func dismissal(why string) verdict {
	return verdict{status: control.StatusFailed, line: why, quiet: true}
}

func refused(r control.Refusal) verdict { return verdict{status: r.Status, err: r.Why} }

func stoppedBy(sig syscall.Signal) verdict {
	return verdict{status: control.StatusSignal + int(sig), line: "the job was ended by " + pmi.SignalName(sig)}
}

func brokenOutput(err error) verdict {
	if errors.Is(err, syscall.EPIPE) { // the reader has seen enough
		return verdict{status: control.StatusSignal + int(syscall.SIGPIPE)}
	}
	return verdict{status: control.StatusFailed, err: "cannot write the job's output: " + err.Error()}
}

func (l *launcher) signalRanks(sig syscall.Signal) {
	l.broadcast(control.Signal{Name: proc.SignalName(sig), Ending: l.ending()})
}

func (l *launcher) ending() bool { return l.verdict.status != 0 }

// end asks the ranks to end, unless the job was ending already.
func (l *launcher) end(v verdict, sig syscall.Signal) {
	l.blame(true) // a failure that came earlier stands
	l.pronounce(v, sig)
}

func (l *launcher) pronounce(v verdict, sig syscall.Signal) {
	if l.ending() {
		return
	}
	l.verdict = v
	for _, h := range l.hosts {
		if h.stage < ready {
			h.stage = finished
			h.dismiss(errors.New("it is no longer needed"))
		}
	}
	l.signalRanks(sig)
	l.startGrace()
	l.disown(nil, v.aborted)
}

// lose gives up a host that has not finished. That outranks a failure which is still being looked
// into, since it is likely the cause.
func (l *launcher) lose(h *host, cause error) {
	if h.stage == finished {
		return
	}
	v := h.failure(cause)
	h.stage = finished
	h.dismiss(cause)
	h.branch.Close()
	if l.FT && l.unready == 0 && !l.ending() {
		l.abandon(h, cause)
	} else {
		l.pronounce(v, syscall.SIGTERM)
	}
}

func (l *launcher) startGrace() {
	if !l.graced {
		l.graced = true
		l.later(l.Grace, l.kill)
	}
}

func (l *launcher) kill() {
	if !l.killed {
		l.killed = true
		l.broadcast(control.Kill{})
	}
}
