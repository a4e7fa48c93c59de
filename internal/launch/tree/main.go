package tree

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/volley/volley/internal/launch/agent"
	"github.com/volley/volley/internal/launch/batch"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

// Each of these takes a ticket.
const (
	// taskFlag runs a router as a task of a Slurm step.
	taskFlag = "--router-task"
	// detachFlag starts a router in a session of its own, and exits when that needs its standard streams no more.
	detachFlag = "--start-router"
	// routerFlag is that router, which says so with a byte on detachedFD.
	routerFlag = "--router"
)

const detachedFD = 3

// RunIfAsked does a router's work and exits, if this process was started for that.
func RunIfAsked() {
	if len(os.Args) != 3 {
		return
	}
	switch word := os.Args[2]; os.Args[1] {
	case taskFlag:
		daemon.Exit(func() error { return runRouter(word, func() {}) })
	case detachFlag:
		daemon.Exit(func() error { return startRouter(word) })
	case routerFlag:
		sys.CloseOnExec(detachedFD)
		daemon.Exit(func() error { return runRouter(word, leaveStarter) })
	}
}

func startRouter(ticket string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	detached, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, routerFlag, ticket)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdin, os.Stdout, os.Stderr, []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	theirs.Close()
	if n, _ := detached.Read(make([]byte, 1)); n == 1 {
		return nil
	}
	return cmd.Wait()
}

// leaveStarter lets the process that started this one exit, and with it the agent. If that fails, they only stay.
func leaveStarter() {
	if sys.DetachStandardStreams() == nil {
		_, _ = sys.Write(detachedFD, []byte{0})
	}
}

func runRouter(word string, leaveAgent func()) (err error) {
	var t ticket
	if err := decodeWord(word, &t); err != nil {
		return fmt.Errorf("a router's ticket is damaged: %w", err)
	}
	r, cleanUp := newRouter(runLocalDaemon, leaveAgent), func() {}
	if t.Copied {
		cleanUp = daemon.RemoveCopies
		r.image, err = agent.OwnImage()
		if err != nil {
			return err
		}
	}
	at, err := r.listen(t)
	if err != nil {
		return err
	}
	at.SlurmNode = batch.SlurmNode()
	if err := control.Greet(os.Stdout); err != nil {
		return err
	}
	fmt.Print(at.line()) // a parent that does not get it hangs up
	go func() {
		r.serveParent(os.Stdin, os.Stdout, io.NopCloser(nil), true)
		r.endIfUnused()
	}()
	time.AfterFunc(daemon.PlanTimeout, r.endIfUnused)
	return r.wait(cleanUp)
}

func runLocalDaemon(ctx context.Context, talk agent.Talk) error {
	p, err := agent.Local()
	if err != nil {
		return err
	}
	if err := p.Run(ctx, talk); err != nil {
		return fmt.Errorf("%w%s", err, p.Output.Indented("  "))
	}
	return nil
}

func newRouter(runDaemon func(context.Context, agent.Talk) error, leaveAgent func()) *router {
	return &router{runDaemon: runDaemon, leaveAgent: leaveAgent, ended: make(chan error, 1)}
}

// listen returns where parents can dial the router.
func (r *router) listen(t ticket) (contact, error) {
	r.mu.Lock() // a caller may come at once
	defer r.mu.Unlock()
	l, err := listen(t, func(session *secure.Conn, socket net.Conn) { r.serveParent(session, session, socket, false) })
	if err != nil {
		return contact{}, fmt.Errorf("its router cannot listen: %w", err)
	}
	r.stopListening = l.close
	return l.contact, nil
}
