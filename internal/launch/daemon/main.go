// Package daemon is the parent of a job's ranks on one host. It starts and signals them as the
// launcher orders, serves them PMI, and reports what they write and do. It decides one thing only:
// without a launcher, it kills them.
package daemon

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/sys/proc"
)

const (
	// name is the argv[0] that makes the binary run as a daemon.
	name = "volley-daemon"

	// ReaperFlag is the one argument of the reaper, which is the process that a launch agent starts. The reaper starts
	// the daemon, and kills what is left if the daemon is killed. On its own host the launcher does that itself.
	ReaperFlag = "--keep-daemon"

	// PlanTimeout bounds the wait for the launcher's first message, which brings failure_timeout. TCP itself gives up
	// after about this long.
	PlanTimeout = 15 * time.Minute
)

// RunIfAsked does the work of a daemon or its reaper and exits, if this process was started for that.
func RunIfAsked() {
	var work func() error
	switch {
	case len(os.Args) == 1 && os.Args[0] == name:
		work = serve
	case len(os.Args) == 2 && os.Args[1] == ReaperFlag:
		work = runReaper
	default:
		return
	}
	Exit(work)
}

// Exit does the work of one of the launcher's helper processes, and exits.
func Exit(work func() error) {
	// A signal sent to all processes at once must reach the ranks only once, through the launcher. So a helper drops
	// these. It catches them, because ranks would inherit an ignored disposition.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if err := work(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(control.StatusFailed)
	}
	os.Exit(0)
}

// Command returns the command that starts a daemon on this host. When it has ended, the caller
// must call [proc.KillSession] with its process id.
func Command() (*exec.Cmd, error) {
	self, err := os.Executable()
	// In a new session, the ranks get the terminal's signals only through the launcher. They share the session because
	// Linux may schedule each session as a group, and yielding works only within a group.
	return &exec.Cmd{Path: self, Args: []string{name}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}, err
}

func runReaper() error {
	cmd, err := Command()
	if err != nil {
		return err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	defer proc.KillSession(cmd.Process.Pid)
	return cmd.Wait()
}

func serve() error {
	// Ranks take their CPU mask from the thread that starts them, and are killed when it ends.
	runtime.LockOSThread()
	if err := control.Greet(os.Stdout); err != nil {
		return err
	}
	launcher := control.Open(os.Stdin, os.Stdout)
	// The channel is buffered so that heartbeats are still read while the daemon waits for a slow file system.
	orders := make(chan control.Message, 4096)
	go func() {
		defer close(orders)
		for order, err := launcher.Receive(); err == nil; order, err = launcher.Receive() {
			orders <- order
		}
	}()
	var first control.Message
	select {
	case first = <-orders:
	case <-time.After(PlanTimeout):
	}
	plan, ok := first.(control.Plan)
	if !ok {
		return errors.New("no job came from the launcher")
	}
	if plan.Copied {
		defer RemoveCopies()
	}
	d, err := newDaemon(plan, launcher)
	if err != nil {
		return err
	}
	return d.run(orders)
}
