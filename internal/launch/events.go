package launch

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/tree"
	"github.com/volley/volley/internal/pmi"
	"github.com/volley/volley/internal/registry"
)

// handle acts on one event.
func (l *launcher) handle(h *host, message control.Message) {
	if m, isLast := message.(ended); isLast {
		l.connected--
		l.loseHost(h, m.cause)
	}
	if h.stage == finished {
		return
	}
	var r *rank
	if number, named := subject(message); named {
		if number < 0 || number >= len(l.ranks) || l.ranks[number].host != h {
			l.loseHost(h, fmt.Errorf("its daemon spoke for rank %d, which is not there", number))
			return
		}
		r = &l.ranks[number]
	}

	switch m := message.(type) {
	case greeted:
		h.route.(*direct).channel = m.channel
		h.reach(preparing)
		part := l.planner.part(h.Host, h.input)
		for _, order := range l.planner.orders(h.own, part, part.Runs) {
			h.send(order)
		}
	case tree.Joined:
		h.reach(preparing)
	case tree.Lost:
		l.loseHost(h, m.Cause)
	case tree.Silent:
		l.judgeSilence(h, time.Duration(m))
	case control.Ready:
		h.reach(ready)
		l.unready--
		if l.unready == 0 && !l.ending() {
			l.start()
		}
	case control.Refusal:
		if l.multiHost {
			m.Why = "host " + h.Name + ": " + m.Why
		}
		l.end(refused(m), syscall.SIGTERM)
	case control.Started:
		r.pid = m.PID
		l.show(r)
		l.noteStart()
	case control.Wrapped:
		r.innerPID = m.PID
		l.show(r)
	case control.Entered:
		if l.exchange.Enter(m.Rank, m.Puts) {
			l.release()
		}
	case control.Left:
		l.exchange.Leave(m.Rank, m.Joined)
	case control.Fetch:
		text, found := l.exchange.Fetch(m.Key)
		h.send(control.Value{Key: m.Key, Text: text, Found: found})
	case registry.Message:
		l.askRegistry(h, m)
	case control.Data:
		m.Job = l.number
		l.output.add(h.flow, m)
	case control.Credit:
		if err := h.flow.Credit(m); err != nil {
			l.loseHost(h, err)
		}
	case control.Failed:
		r.how = m.Fault.What
		if !l.tolerate(r, m.Fault) {
			l.record(m.Fault, m.After)
		}
	case control.Closed:
		r.closed = true
		l.relay.Leave(r.number, pmi.VerbClosed)
		l.noteDeparture()
	case control.Unresponsive:
		l.evictUnresponsive(r, m)
	case control.Note:
		l.handleNote(r, m.Note)
	case control.Exited:
		l.noteExit(r)
	case control.Done:
		h.finish(agent.ErrFinished)
	default:
		l.loseHost(h, fmt.Errorf("its daemon sent a %T, which is not for the launcher", m))
	}
}

func (l *launcher) noteExit(r *rank) {
	if r.exited {
		return
	}
	r.exited = true
	r.host.exited++
	l.relay.Leave(r.number, pmi.VerbFailed) // unless it has closed
	l.noteDeparture()
	l.reportExit(r)
	l.exited++
	if l.exited == len(l.ranks) {
		l.startGrace() // for what the ranks left behind
	}
}

// subject returns the rank that a message is about.
func subject(message control.Message) (rank int, named bool) {
	switch m := message.(type) {
	case control.Started:
		return m.Rank, true
	case control.Wrapped:
		return m.Rank, true
	case control.Entered:
		return m.Rank, true
	case control.Left:
		return m.Rank, true
	case control.Closed:
		return m.Rank, true
	case control.Unresponsive:
		return m.Rank, true
	case control.Note:
		return m.Rank, true
	case control.Data:
		return m.Rank, true
	case control.Failed:
		return m.Fault.Rank, true
	case control.Exited:
		return m.Rank, true
	}
	return 0, false
}

// start starts the ranks. No host has any until all are ready, so most mistakes start nothing.
func (l *launcher) start() {
	l.broadcast(control.Start{})
	if first := l.ranks[0].host; first.input == control.RelayedInput {
		go relayInput(l.Stdin, first.flow)
	}
}

// release ends a barrier that every rank has entered, unless it is the one to hold.
func (l *launcher) release() {
	l.holding, l.WaitForDebugger = l.WaitForDebugger, false
	if !l.holding {
		if l.announced != nil { // again, for ranks that were not listening yet
			l.broadcast(control.Lost{Ranks: l.announced})
		}
		l.formed = true
		l.orderPings()
		l.broadcast(control.Release{})
		return
	}
	var list strings.Builder
	for _, r := range l.ranks {
		fmt.Fprintf(&list, "rank %d is pid %d on %s\nvolley: ", r.number, cmp.Or(r.innerPID, r.pid), r.host.Name)
	}
	l.output.say(fmt.Sprintf("%sthe ranks wait in Init; to let them go on: kill -USR1 %d", &list, os.Getpid()))
}

// askRegistry passes on a request from a host's ranks. The names that they publish are removed when the host ends.
func (l *launcher) askRegistry(h *host, request registry.Message) {
	if h.branch == nil {
		h.branch = l.Registry.Branch(func(answer registry.Message) { h.send(answer) })
	}
	h.branch.Send(request)
}
