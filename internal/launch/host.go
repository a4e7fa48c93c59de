package launch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/registry"
	"github.com/volley/volley/internal/sys/proc"
)

// exitTimeout bounds the wait for a daemon or its agent to exit, once the channel has ended.
const exitTimeout = daemon.KillTimeout + time.Second

// A stage is how far a host has come.
type stage int

const (
	connecting stage = iota // its daemon has not greeted
	preparing
	ready
	finished // its daemon has said Done, or is given up
)

// A host is the launcher's connection to one daemon.
type host struct {
	placement.Host
	job         *launcher
	cmd         *exec.Cmd // the daemon, or the agent that starts it
	preload     []byte
	input       control.Input
	agentOutput tail // cmd's standard error, and its output before the greeting
	hasGreeted  bool // only for connect

	// disconnect ends the connection. With any cause but errFinished, the agent is not waited for.
	disconnect context.CancelCauseFunc

	// These belong to the launcher's loop.
	stage   stage
	exited  int              // ranks
	channel *control.Channel // nil while connecting
	branch  *registry.Branch // nil until its ranks use the registry
}

var errFinished = errors.New("the job has ended")

// An event is a message from a daemon, or one of the types below.
type event struct {
	from    *host
	message control.Message
}

// greeted is a host's first event, unless it fails sooner.
type greeted struct{ channel *control.Channel }

// silent says for how long a daemon's heartbeats have stopped. It is repeated, from a failure timeout on.
type silent time.Duration

// ended is a host's last event. Nothing of its connection is left.
type ended struct{ cause error }

// connect runs a host's process and reports what comes from it, until the process or ctx ends.
func (h *host) connect(ctx context.Context, silence time.Duration, events chan<- event) {
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	emit := func(m control.Message) { events <- event{h, m} }
	// A login that meets an outage fails at once, so it is repeated until one has begun after the failure timeout.
	deadline := time.Now().Add(silence)
	for {
		isLast := time.Now().After(deadline)
		err := h.run(ctx, silence, emit)
		if isLast || !h.foundNoRoute() || !core.Pause(ctx, loginPause) {
			emit(ended{err})
			return
		}
		h.cmd = &exec.Cmd{Path: h.cmd.Path, Args: h.cmd.Args, SysProcAttr: h.cmd.SysProcAttr}
		h.agentOutput.reset()
	}
}

// foundNoRoute reports whether the agent has ended as ssh does when it cannot reach the host.
func (h *host) foundNoRoute() bool {
	return !h.hasGreeted && h.cmd.ProcessState.ExitCode() == sshFailed && noRoute.MatchString(h.agentOutput.indented(""))
}

// run returns why the host's process has ended.
func (h *host) run(ctx context.Context, silence time.Duration, emit func(control.Message)) error {
	orders, reports, err := h.start()
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	var listener sync.WaitGroup
	listener.Go(func() { result <- h.listen(orders, reports, silence, emit) })
	select {
	case err = <-result:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	orders.Close()
	exitErr := h.reap(hungUp || errors.Is(err, errFinished))
	reports.Close()
	listener.Wait()
	if hungUp {
		err = h.explainExit(cmp.Or(exitErr, errors.New("exit status 0")))
	}
	return err
}

func (h *host) start() (orders, reports *os.File, err error) {
	stdin, orders, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer stdin.Close()
	reports, stdout, err := os.Pipe()
	if err == nil {
		defer stdout.Close()
		h.cmd.Stdin, h.cmd.Stdout, h.cmd.Stderr = stdin, stdout, &h.agentOutput
		h.cmd.WaitDelay = time.Second // for what an agent leaves holding its standard error
		err = h.cmd.Start()
	}
	if err != nil {
		orders.Close()
		reports.Close()
	}
	return orders, reports, err
}

// listen returns why the channel ended.
func (h *host) listen(orders, reports *os.File, silence time.Duration, emit func(control.Message)) error {
	if h.preload != nil {
		go func() { _, _ = orders.Write(h.preload) }() // no greeting will come if this fails
	}
	buffered := bufio.NewReaderSize(reports, 16<<10)
	if err := control.AwaitGreeting(buffered, &h.agentOutput); err != nil {
		return err
	}
	channel := control.Open(buffered, orders)
	h.hasGreeted = true
	emit(greeted{channel})
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		if h.Local {
			return
		}
		for length := range channel.Heartbeats(silence) {
			if length >= silence {
				emit(silent(length))
			}
		}
	}()
	for {
		m, err := channel.Receive()
		if err != nil {
			channel.Close()
			<-watched
			return err
		}
		emit(m)
	}
}

// reap waits for the host's process, and ends it if it takes long or is not expected to exit.
func (h *host) reap(expected bool) error {
	pid := h.cmd.Process.Pid
	if !expected {
		proc.Kill(-pid, syscall.SIGTERM)
	}
	overdue := time.AfterFunc(exitTimeout, func() { proc.Kill(-pid, syscall.SIGKILL) })
	defer overdue.Stop()
	err := h.cmd.Wait()
	if h.Local {
		proc.KillSession(pid)
	}
	return err
}

func (h *host) explainExit(exit error) error {
	switch {
	case h.Local:
		return fmt.Errorf("its daemon ended: %w", exit)
	case h.cmd.ProcessState.ExitCode() == control.StatusNotFound && h.preload == nil:
		exit = fmt.Errorf("%w; install volley there, or use --preload-binary", exit)
	}
	return fmt.Errorf("%s ended: %w", h.cmd.Args[0], exit)
}

// send drops a message for a daemon that has not greeted.
func (h *host) send(m control.Message) {
	if h.channel != nil {
		h.channel.Send(m)
	}
}

// failure describes the loss of a host. Its agent's output is added later, when that is complete.
func (h *host) failure(cause error) endReason {
	var what string
	switch {
	case h.Local:
		what = "the job was killed because "
	case h.stage == connecting && h.preload != nil:
		what = "host " + h.Name + " failed while copying volley and starting its daemon: "
	case h.stage == connecting:
		what = "host " + h.Name + " failed while starting its daemon: "
	case h.stage == preparing:
		what = "host " + h.Name + " failed while preparing its ranks: "
	default:
		what = "host " + h.Name + " was lost while running its ranks: "
	}
	return endReason{status: control.StatusFailed, err: what + cause.Error(), host: h}
}
