package harness

import (
	"bytes"
	"context"
	"io"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

// A Result is how a command ended.
type Result struct {
	Status         int // -1 if a signal killed it
	Stdout, Stderr string
}

// Lines returns the lines of standard output, sorted, since ranks print in any order.
func (r Result) Lines() []string {
	return slices.Sorted(strings.FieldsFuncSeq(r.Stdout, func(c rune) bool { return c == '\n' }))
}

// OK fails the test unless the command succeeded.
func (r Result) OK(t testing.TB) Result {
	t.Helper()
	require.Zero(t, r.Status, "stdout:\n%.4000s\nstderr:\n%.8000s", r.Stdout, r.Stderr)
	return r
}

// A Process is a running command. It is killed if it outlasts the test or the watchdog.
type Process struct {
	t              testing.TB
	ctx            context.Context
	cmd            *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

// Start starts a command. Each adjust may first change it: its Env, its Stdin and so on.
func Start(t testing.TB, command []string, adjust ...func(*exec.Cmd)) *Process {
	t.Helper()
	ctx, cancel := context.WithCancel(testenv.Watchdog(t))
	p := &Process{t: t, ctx: ctx, cmd: exec.CommandContext(ctx, command[0], command[1:]...), ended: make(chan struct{})}
	p.stdout.grew = make(chan struct{}, 1)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	p.cmd.WaitDelay = 10 * time.Second
	for _, f := range adjust {
		f(p.cmd)
	}
	t.Cleanup(cancel)
	require.NoError(t, p.cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // the Result tells
	}()
	t.Cleanup(func() {
		cancel()
		<-p.ended
	})
	return p
}

// Env is an adjustment for Start that adds variables, given as KEY=value.
func Env(variables ...string) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) { cmd.Env = append(cmd.Environ(), variables...) }
}

// ReadSlowly is an adjustment for Start that pauses before each piece of standard output.
func ReadSlowly(cmd *exec.Cmd) { cmd.Stdout = slowWriter{cmd.Stdout} }

type slowWriter struct{ to io.Writer }

func (w slowWriter) Write(b []byte) (int, error) {
	time.Sleep(10 * time.Millisecond)
	return w.to.Write(b)
}

// MergeOutput is an adjustment for Start that makes standard error part of standard output.
func MergeOutput(cmd *exec.Cmd) { cmd.Stderr = cmd.Stdout }

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends the process a signal.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(sig))
}

// Await waits until text has appeared count times on standard output, and returns all of that.
func (p *Process) Await(text string, count int) string {
	p.t.Helper()
	for ended := false; ; {
		output := p.stdout.String()
		if strings.Count(output, text) >= count {
			return output
		}
		require.False(p.t, ended, "ended before printing %q %d times\nstdout:\n%.4000s\nstderr:\n%.8000s", text, count, output, &p.stderr)
		select {
		case <-p.stdout.grew:
		case <-p.ended:
			ended = true
		}
	}
}

// Wait waits for the process to end. A hang fails the test.
func (p *Process) Wait() Result {
	p.t.Helper()
	<-p.ended
	require.NoError(p.t, p.ctx.Err(), "%q hangs\nstdout:\n%.4000s\nstderr:\n%.8000s", p.cmd.Args, &p.stdout, &p.stderr)
	return Result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// Quit ends the process if it still runs, and returns what it wrote. A Go program adds its stacks.
func (p *Process) Quit() Result {
	_ = p.cmd.Process.Signal(syscall.SIGQUIT) // it may have ended
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	<-p.ended
	return Result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// A transcript is output that can be read while it is written.
type transcript struct {
	grew chan struct{}

	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.grew <- struct{}{}:
	default:
	}
	return s.text.Write(b)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}
