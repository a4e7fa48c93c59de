package chaos_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

func (w *worker) enter(p phase) {
	w.phase.Store(p)
	w.reach(p)
}

func (w *worker) reach(p phase) {
	if p == w.fault.Phase && w.step.Load() >= int64(w.fault.Step) {
		w.arm()
	}
}

// prepareFault sets arm, and returns a function that waits for a fault that has been armed.
func (w *worker) prepareFault() (wait func()) {
	i := slices.IndexFunc(w.Faults, func(f fault) bool { return f.Rank == w.me })
	if i < 0 {
		return func() {}
	}
	w.fault = w.Faults[i]
	strike := func() { w.signal(unix.SIGKILL) }
	switch w.fault.Kind {
	case stop:
		strike = func() { w.signal(unix.SIGSTOP) }
	case cut:
		strike = w.standBy(cutOff, "nft", "-f", "-")
	case pause:
		strike = w.pauser(w.Timeout / 4)
	}
	over := make(chan struct{})
	w.arm = sync.OnceFunc(func() {
		time.AfterFunc(w.fault.Delay, func() {
			defer close(over)
			w.say("struck in", w.phase.Load())
			strike()
		})
	})
	return func() {
		w.arm() // a pause may be aimed at a failure that has yet to be handled
		<-over
	}
}

// pauser returns a function that stops this rank for a while.
func (r *rank) pauser(d time.Duration) (pause func()) {
	return r.standBy(fmt.Sprintf("kill -STOP $PPID; sleep %f; kill -CONT $PPID\n", d.Seconds()), "sh")
}

// standBy starts a command early, so that it acts as soon as it is given its input.
func (r *rank) standBy(input string, command ...string) (act func()) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	r.NoError(err)
	r.NoError(cmd.Start())
	return func() {
		_, err := io.WriteString(stdin, input)
		r.NoError(errors.Join(err, stdin.Close(), cmd.Wait()))
	}
}
