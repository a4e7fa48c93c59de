package dpm

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/launch/spawn"
	"github.com/volley/volley/internal/param"
)

// A spawned job connects, in Init, to a port that its parents' leader has opened for it.
var parentVariable = param.Reserve("parent")

// TakeParentAddress returns that port's address, or "", and unsets the variable so that no child inherits it.
func TakeParentAddress() string {
	address := os.Getenv(parentVariable)
	_ = os.Unsetenv(parentVariable) // which cannot fail on Unix
	return address
}

// A ChildJob describes the job that a leader is to spawn.
type ChildJob struct {
	Spawner  spawn.Spawner
	Commands []spawn.Command
	FT       bool
	// Environ returns extra variables for the children. remote says that they may run on other hosts.
	Environ func(remote bool) ([]string, error)
}

// Spawn starts a job and connects to it. If it fails at one member it fails at all, and no child is left running. undo
// frees what p.Make has created.
func (s *Service) Spawn(ctx context.Context, p Side, b ChildJob, undo func()) error {
	var job spawn.Job
	link := &socket{server: true}
	if s.Heartbeats {
		link.patience, link.impatient = s.Timeout+max(s.Timeout/2, grace), func() bool { return true }
	}
	defer link.close()
	var children core.Group
	made := p.Make
	p.Make = func(nonce uint64, remote core.Group, remoteLeader int) {
		children = remote
		made(nonce, remote, remoteLeader)
	}
	graceCtx, cancel := after(ctx, grace)
	defer cancel()
	err := awaitSocket(ctx, graceCtx, p, link, func(ctx context.Context) (conn net.Conn, err error) {
		job, conn, err = s.start(ctx, b)
		return conn, err
	})
	if err == nil {
		err = s.Handshake(ctx, p, link)
	}
	if err != nil {
		_, _ = p.Recovery.Agree(0, nil, nil) // err is the cause
	} else if confirmErr := confirm(ctx, p); confirmErr != nil {
		err = confirmErr
		undo()
		s.disconnect(slices.Collect(children.All()))
	}

	s.mu.Lock()
	kept := job != nil && err == nil && !s.closed
	if kept {
		s.children[children.Name(0).Job] = job
	}
	s.mu.Unlock()
	if job != nil && err == nil && !kept {
		job.Release()
	} else if job != nil && !kept {
		job.Kill()
	}
	return err
}

// confirm agrees that the handshake worked everywhere. It outlasts ctx, since all members are about to vote.
func confirm(ctx context.Context, p Side) error {
	pending, err := p.Recovery.Agree(1, nil, nil)
	if err != nil {
		return err
	}
	switch outcome, err := pending.Wait(context.WithoutCancel(ctx)); {
	case err != nil || outcome.Flags == 1:
		return err
	case len(outcome.Unacknowledged) > 0:
		return core.ErrProcFailed
	}
	return core.ErrAbandoned
}

// start spawns the job, and returns once it has connected. After an error no child is left running.
func (s *Service) start(ctx context.Context, b ChildJob) (spawn.Job, net.Conn, error) {
	remote := s.isWide() || slices.ContainsFunc(b.Commands, func(c spawn.Command) bool { return len(c.Hosts) > 0 })
	port, err := s.OpenPort(remote)
	if err != nil {
		return nil, nil, err
	}
	defer port.Close()
	environ, err := b.Environ(remote)
	if err != nil {
		return nil, nil, err
	}
	environ = slices.Concat(s.Params.Environ(), environ, []string{parentVariable + "=" + port.Address})
	job, err := b.Spawner.Spawn(ctx, spawn.Request{Commands: b.Commands, Env: environ, FT: b.FT})
	if err != nil {
		if causeOf(err) < 0 {
			err = fmt.Errorf("%w: %w", core.ErrInvalid, err)
		}
		return nil, nil, err
	}
	select {
	case conn := <-port.clients:
		if conn != nil {
			return job, conn, nil
		}
		err = core.ErrClosed
	case <-job.Lost():
		err = fmt.Errorf("%w: a child ended before it had joined its parents: %w", core.ErrProcFailed, job.Err())
	case <-ctx.Done():
		err = ctx.Err()
	}
	job.Kill() // before the port closes, which the children would take for a failure of their own
	return nil, nil, err
}
