package volley

import (
	"context"
	"errors"

	"github.com/volley/volley/internal/coll"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/dpm"
)

// A Port is where other jobs connect to this one.
type Port struct{ port *dpm.Port }

// OpenPort listens on the interfaces that the parameter tcp_if picks, or else on all.
func (p *Process) OpenPort() (*Port, error) {
	port, err := p.others.OpenPort(true)
	if err != nil {
		return nil, processError("open_port", err)
	}
	return &Port{port}, nil
}

// Address is all that another job needs in order to connect. Treat it as a secret.
func (p *Port) Address() string { return p.port.Address }

// Close ends the Accepts and Connects that wait at p. Communicators that were made through it go on.
func (p *Port) Close() error {
	p.port.Close()
	return nil
}

// Accept waits for a job to connect to root's port, and returns an intercommunicator to it. A caller that
// fails on the way is passed over. If a member gives up before one has come, the others get [ErrAbandoned],
// and c stays as it was.
func (c *Comm) Accept(ctx context.Context, root int, port *Port) (*Comm, error) {
	var at *dpm.Port
	if port != nil {
		at = port.port
	}
	return c.meet(coll.Accept, root, func(side dpm.Side, _ func()) error { return c.process.others.Accept(ctx, side, at) })
}

// Connect waits for an Accept at root's address, and returns an intercommunicator to those that made it.
// If the port is closed, or was never there, the error is [ErrUnreachable]. Then c stays as it was, and so it does
// if a member gives up waiting; the others get [ErrAbandoned].
func (c *Comm) Connect(ctx context.Context, root int, address string) (*Comm, error) {
	return c.meet(coll.Connect, root, func(side dpm.Side, _ func()) error { return c.process.others.Connect(ctx, side, address) })
}

// meet returns the intercommunicator that hold makes, unless it calls undo.
func (c *Comm) meet(kind coll.Kind, leader int, hold func(side dpm.Side, undo func()) error) (*Comm, error) {
	if err := c.collectives.Refuses(kind); err != nil {
		return nil, err
	}
	var inter *Comm
	var remoteLeader int
	err := hold(dpm.Side{
		Kind: kind, Members: c.collectives, Recovery: c.recovery, Group: c.local.members, Leader: leader,
		Expect: func(nonce uint64) func() { return c.process.expect(worldID.child(byNonce, nonce)) },
		Make: func(nonce uint64, remote core.Group, leader int) {
			inter, remoteLeader = c.process.newComm(worldID.child(byNonce, nonce), c.local, Group{remote}), leader
		},
		Warm: func(ctx context.Context) { _, _ = inter.messages.Warm(remoteLeader).Block(ctx) }, // a later call gets any error
	}, func() { _ = inter.Free() })
	if err == nil {
		return inter, nil
	} else if described, ok := errors.AsType[*OpError](err); ok && described.Op == kind.String() {
		return nil, described
	}
	return nil, processError(kind.String(), err)
}

// Disconnect waits for every member's operations on c to finish, frees it, and drops the processes of other
// jobs that no other Comm holds. It is collective, skips members that are gone, and works on a Comm that is
// revoked. If ctx ends before all have called, c is left for [Comm.Free].
func (c *Comm) Disconnect(ctx context.Context) error {
	const op = "disconnect"
	if c == c.process.world || c == c.process.self {
		return processError(op, core.Invalidf("World and Self cannot be disconnected"))
	}
	if err := c.attributes.close(); err != nil {
		return processError(op, err)
	}
	if err := c.messages.Drain(ctx); err != nil {
		return processError(op, err)
	}
	if _, err := c.agree(ctx, 0, nil, nil); err != nil {
		return processError(op, err)
	}
	if err := c.Free(); err != nil {
		return err
	}
	return processError(op, c.process.others.Drop(ctx, c.everyone.members))
}
