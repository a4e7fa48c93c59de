package agent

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

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/sys/proc"
)

// ExitTimeout bounds the wait for a helper or its agent to exit, once its channel has ended.
const ExitTimeout = daemon.KillTimeout + time.Second

// ErrFinished is the cause with which to end a process that has done its work. It then has time to exit by itself.
var ErrFinished = errors.New("the job has ended")

// A Process is a helper, or the agent that starts one.
type Process struct {
	Cmd    *exec.Cmd
	Output Tail // Cmd's standard error, and its output before the greeting

	// Patience is for how long a login is repeated if it meets an outage or a busy server. With OnlyIfBusy, an outage is final.
	Patience   time.Duration
	OnlyIfBusy bool

	image   []byte // the first thing on its standard input
	local   bool
	isLogin bool
}

// A Talk uses the standard streams of a helper that has greeted. It returns why it has stopped, and must do so once
// they are closed.
type Talk func(from *bufio.Reader, to io.WriteCloser) error

// Run runs the process until it, talk or ctx ends, and returns why that happened. Nothing of it is left then.
func (p *Process) Run(ctx context.Context, talk Talk) error {
	if p.isLogin {
		return p.logIn(ctx, talk)
	}
	return p.runOnce(ctx, talk)
}

func (p *Process) runOnce(ctx context.Context, talk Talk) error {
	runtime.LockOSThread() // Pdeathsig follows the thread
	defer runtime.UnlockOSThread()
	to, from, err := p.start()
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	var talker sync.WaitGroup
	talker.Go(func() {
		if p.image != nil {
			go func() { _, _ = to.Write(p.image) }() // no greeting will come if this fails
		}
		buffered := bufio.NewReaderSize(from, 16<<10)
		err := control.AwaitGreeting(buffered, &p.Output)
		if err == nil {
			err = talk(buffered, to)
		}
		result <- err
	})
	select {
	case err = <-result:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	to.Close()
	exitErr := p.reap(hungUp || errors.Is(err, ErrFinished))
	from.Close()
	talker.Wait()
	if hungUp {
		err = p.explainExit(cmp.Or(exitErr, errors.New("exit status 0")))
	}
	return err
}

func (p *Process) start() (to, from *os.File, err error) {
	stdin, to, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer stdin.Close()
	from, stdout, err := os.Pipe()
	if err == nil {
		defer stdout.Close()
		p.Cmd.Stdin, p.Cmd.Stdout = stdin, stdout
		p.Cmd.Stderr = cmp.Or[io.Writer](p.Cmd.Stderr, &p.Output)
		p.Cmd.WaitDelay = time.Second // for what an agent leaves holding its standard error
		err = p.Cmd.Start()
	}
	if err != nil {
		to.Close()
		from.Close()
	}
	return to, from, err
}

// reap waits for the process, and ends it if it takes long or is not expected to exit.
func (p *Process) reap(expected bool) error {
	pid, patience := p.Cmd.Process.Pid, time.Duration(0)
	if expected {
		patience = ExitTimeout
	}
	late := time.AfterFunc(patience, func() {
		proc.Kill(-pid, syscall.SIGTERM) // which has srun kill its tasks
		proc.Kill(-pid, syscall.SIGCONT) // a stopped daemon then finds its channel closed, and kills its ranks
	})
	defer late.Stop()
	overdue := time.AfterFunc(max(patience+time.Second, ExitTimeout), func() { proc.Kill(-pid, syscall.SIGKILL) })
	defer overdue.Stop()
	err := p.Cmd.Wait()
	if p.local {
		proc.KillSession(pid)
	}
	return err
}

func (p *Process) explainExit(exit error) error {
	switch {
	case p.local:
		return fmt.Errorf("its daemon ended: %w", exit)
	case p.Cmd.ProcessState.ExitCode() == control.StatusNotFound && p.image == nil:
		exit = fmt.Errorf("%w; install volley there, or use --preload-binary", exit)
	}
	return fmt.Errorf("%s ended: %w", p.Cmd.Args[0], exit)
}
