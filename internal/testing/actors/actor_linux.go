package actors

import (
	"fmt"
	"net/rpc"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

// An Actor is a test's handle on a process that can have a server and a client. Its methods fail the test on an error.
type Actor struct {
	*harness.Process

	stage   *Stage
	t       testing.TB
	id      uint32
	control *rpc.Client
	bare    Usage // before Init
	says    string

	subscriptions       int // so far
	inJob, gone, killed bool
}

func (a *Actor) String() string { return fmt.Sprint("actor ", a.id) }

// A Task is something that an actor is doing.
type Task struct {
	actor *Actor
	call  *rpc.Call
}

func (a *Actor) begin(method string, argument, result any) *Task {
	return &Task{a, a.control.Go("player."+method, argument, result, nil)}
}

func (a *Actor) do(method string, argument any) {
	a.t.Helper()
	a.begin(method, argument, nil).OK()
}

func ask[T any](a *Actor, method string) (result T) {
	a.t.Helper()
	a.begin(method, None(false), &result).OK()
	return result
}

// Done reports whether Err would return at once.
func (k *Task) Done() bool { return len(k.call.Done) > 0 }

// Err waits for the task, once. Of an error only the text is left.
func (k *Task) Err() error {
	k.actor.t.Helper()
	select {
	case <-k.call.Done:
	case <-time.After(patience):
		require.FailNow(k.actor.t, "a hang", "%v, in %s", k.actor, k.call.ServiceMethod)
	}
	return k.call.Error
}

// OK is Err for a task that must succeed.
func (k *Task) OK() {
	k.actor.t.Helper()
	require.NoError(k.actor.t, k.Err(), "%v, in %s", k.actor, k.call.ServiceMethod)
}

// Serve listens at places that are free.
func (a *Actor) Serve(at ...Place) *Actor {
	a.t.Helper()
	a.TryServe(at...).OK()
	return a
}

// TryServe is Serve for a test that expects an error.
func (a *Actor) TryServe(at ...Place) *Task { return a.begin("Serve", Serving{Places: at}, nil) }

// Succeed listens at each place as soon as that is free.
func (a *Actor) Succeed(at ...Place) *Task {
	return a.begin("Serve", Serving{Places: at, Patient: true}, nil)
}

// Shutdown takes 0 for no timeout.
func (a *Actor) Shutdown(timeout time.Duration) *Task { return a.begin("Shutdown", timeout, nil) }

// Dial returns the transport. Calls use the latest client, and earlier ones stay open.
func (a *Actor) Dial(at Place) (transport string) {
	a.t.Helper()
	a.begin("Dial", Dialing{Place: at}, &transport).OK()
	return transport
}

// TryDial is Dial for a test that expects an error.
func (a *Actor) TryDial(at Place, timeout time.Duration) *Task {
	return a.begin("Dial", Dialing{at, timeout}, nil)
}

// CloseClient closes the latest one.
func (a *Actor) CloseClient() { a.t.Helper(); a.do("CloseClient", None(false)) }

// CloseProcess leaves the actor running.
func (a *Actor) CloseProcess() { a.t.Helper(); a.do("Close", None(false)) }

// StartLoad keeps the client busy until StopLoad.
func (a *Actor) StartLoad(l Load) { a.t.Helper(); a.do("StartLoad", l) }

// Converse has a rank exchange messages with the others of its job until StopLoad.
func (a *Actor) Converse() { a.t.Helper(); a.do("Converse", None(false)) }

// StopLoad waits for the calls that have begun.
func (a *Actor) StopLoad() { a.t.Helper(); a.do("StopLoad", None(false)) }

// Stats returns the current ones.
func (a *Actor) Stats() Stats { a.t.Helper(); return ask[Stats](a, "Stats") }

// Heap returns the bytes that the Go runtime holds for live objects and stacks.
func (a *Actor) Heap() int { a.t.Helper(); return ask[int](a, "Heap") }

// Usage returns the current one.
func (a *Actor) Usage() Usage { a.t.Helper(); return ask[Usage](a, "Usage") }

// AwaitUsage returns once the actor holds no more than it once did. It may have more workers, if it had any.
func (a *Actor) AwaitUsage(was Usage) {
	a.t.Helper()
	var now Usage
	defer func() {
		if a.t.Failed() {
			a.t.Logf("%v has %+v", a, now)
		}
	}()
	a.stage.Await(fmt.Sprintf("%v is back at %+v", a, was), func() bool {
		now = a.Usage()
		return now.Descriptors <= was.Descriptors && now.Mappings <= was.Mappings && now.Goroutines <= was.Goroutines && (was.Workers > 0 || now.Workers == 0)
	})
}

// AwaitClient returns once the client has so many calls that have not ended, and the transport, which is empty for none.
func (a *Actor) AwaitClient(pending int, transport string) {
	a.t.Helper()
	a.stage.Await(fmt.Sprintf("%v has %d calls and the transport %q", a, pending, transport), func() bool {
		client := a.Stats().Client
		return client.Total.Pending == pending && client.Transport == transport
	})
}

// Resume undoes Stop.
func (a *Actor) Resume() { a.t.Helper(); a.Signal(syscall.SIGCONT) }

// Kill returns once the process is gone. It must have been silent, but for ExpectStderr.
func (a *Actor) Kill() {
	a.t.Helper()
	a.Signal(syscall.SIGKILL)
	a.gone, a.killed = true, true
	result := a.Wait()
	require.Equal(a.t, -1, result.Status, "%v had ended by itself", a)
	require.Regexp(a.t, "^"+a.says+"$", result.Stderr, a)
}

// StuckReport ends the actor's job with SIGQUIT, and returns what the launcher then says.
func (a *Actor) StuckReport() string {
	a.t.Helper()
	for _, rank := range a.stage.actors {
		rank.gone = rank.gone || rank.Process == a.Process
	}
	a.Signal(syscall.SIGQUIT)
	return a.Wait().Stderr
}

// ExpectStderr has the actor end with output that matches a pattern, and not in silence.
func (a *Actor) ExpectStderr(pattern string) { a.says = pattern }

// Exit closes the Process, checks that nothing is left of that, and ends the actor.
func (a *Actor) Exit() { a.t.Helper(); exit(a) }

func exit(ranks ...*Actor) {
	t := ranks[0].t
	t.Helper()
	var closes []*Task
	for _, a := range ranks {
		closes = append(closes, a.begin("Close", None(false), nil))
	}
	for i, a := range ranks {
		closes[i].OK()
		a.do("CheckBuffers", None(false))
		if !a.inJob { // libfabric and UCX keep some descriptors
			a.AwaitUsage(a.bare)
		}
		a.gone = true
		require.NoError(t, a.control.Close())
	}
	require.Regexp(t, "^"+ranks[0].says+"$", unknownParameter.ReplaceAllString(ranks[0].Wait().OK(t).Stderr, ""), ranks[0])
}

// unknownParameter comes from a launcher that lacks the build tags of its ranks.
var unknownParameter = regexp.MustCompile(`volley: warning: unknown parameter "(ofi|ucx)_.*\n`)
