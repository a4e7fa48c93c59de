package tree

import (
	"bufio"
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/sys/proc"
)

// command gives the daemon an order.
func (r *router) command(o order) {
	switch m := o.Message.(type) {
	case control.Plan:
		m.Part = r.self.Part
		o.Message = m
	case control.File:
		if !r.self.Part.Runs(m.Program) {
			return
		}
	case control.Release:
		r.records.release(o.Seq)
		r.up.batcher.reached[entered] = 0
	case control.Signal:
		if sig := proc.SignalByName(m.Name); sig == syscall.SIGTSTP || sig == syscall.SIGCONT {
			r.stopped = sig == syscall.SIGTSTP
			r.up.channel.SetPeerStopped(r.stopped)
		}
	}
	r.daemon.send(o.Message)
}

// keepDaemon runs the daemon, and passes on what it says.
func (r *router) keepDaemon(ctx context.Context) {
	ifOpen := func(work func()) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.daemon.closed {
			work()
		}
	}
	err := r.runDaemon(ctx, func(from *bufio.Reader, to io.WriteCloser) error {
		channel := control.Open(from, to)
		r.mu.Lock()
		r.daemon.open(channel)
		r.mu.Unlock()
		return channel.Listen(r.Timeout, func(m control.Message) { ifOpen(func() { r.handleDaemon(m) }) }, func(silence time.Duration) {
			if silence >= r.Timeout {
				ifOpen(func() { r.up.report(stalled(silence)) })
			}
		})
	})
	ifOpen(func() {
		r.daemon.close()
		r.up.report(daemonEnded(err.Error()))
	})
}

func (r *router) handleDaemon(m control.Message) {
	switch m := m.(type) {
	case control.Fetch:
		r.fetch(m.Key, &r.daemon)
		return
	case control.Done:
		r.endDaemon(agent.ErrFinished)
	}
	r.records.note(r.up.report(m))
}

var errGivenUp = errors.New("the host is given up")

// endDaemon has the daemon kill what is left, and exit.
func (r *router) endDaemon(cause error) {
	r.daemon.close()
	r.stopDaemon(cause)
}
