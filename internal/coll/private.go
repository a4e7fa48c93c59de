package coll

import (
	"context"

	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/internal/sys"
)

// The calls in this file carry secrets. Each pair of members that talks does so through a tunnel, so that no transport
// sees them.

// Tunnels returns this member's end of a new tunnel to a rank.
type Tunnels func(ctx context.Context, rank int, role secure.Role) (*secure.Tunnel, error)

// BcastPrivately returns the root's message, whose length the others do not know.
func (c *Comm) BcastPrivately(ctx context.Context, kind Kind, root int, message []byte, tunnels Tunnels) ([]byte, error) {
	t, ok := c.begin(ctx, kind, uint64(root), nil)
	if !ok {
		return nil, t.end()
	}
	tree := t.from(root)
	_, reach := tree.subtree()
	if parent := tree.me - reach; tree.me != 0 {
		message = tree.recvSealed(parent, tree.openTunnel(parent, secure.Client, tunnels))
	}
	for reach /= 2; reach > 0; reach /= 2 {
		if child := tree.me + reach; child < tree.size {
			tree.sendSealed(child, tree.openTunnel(child, secure.Server, tunnels), message)
		}
	}
	return message, t.end()
}

// SwapPrivately returns the other member's message, on a communicator of two.
func (c *Comm) SwapPrivately(ctx context.Context, mine []byte, tunnels Tunnels) (theirs []byte, err error) {
	t, ok := c.begin(ctx, Merge, 0, nil)
	switch {
	case ok && t.me == 0:
		tunnel := t.openTunnel(1, secure.Server, tunnels)
		t.sendSealed(1, tunnel, mine)
		theirs = t.recvSealed(1, tunnel)
	case ok:
		tunnel := t.openTunnel(0, secure.Client, tunnels)
		theirs = t.recvSealed(0, tunnel)
		t.sendSealed(0, tunnel, mine)
	}
	return theirs, t.end()
}

// openTunnel returns a tunnel that is ready, unless the call has failed.
func (t *team) openTunnel(peer int, role secure.Role, tunnels Tunnels) *secure.Tunnel {
	if t.err != nil {
		return nil
	}
	tunnel, err := tunnels(t.ctx, t.rank(peer), role)
	if err != nil {
		t.fail(err)
		return nil
	}
	defer tunnel.Close()
	for opening := role == secure.Client; t.err == nil && !tunnel.Ready(); opening = false {
		var message []byte
		if !opening {
			message = t.recvAny(peer)
		}
		if answer, err := tunnel.Step(message); err != nil {
			t.fail(err)
		} else if answer != nil {
			t.sendAny(peer, answer)
		}
	}
	return tunnel
}

func (t *team) sendSealed(to int, tunnel *secure.Tunnel, message []byte) {
	if t.err != nil {
		return
	}
	sealed, err := tunnel.Seal(message)
	if err != nil {
		t.fail(err)
	}
	t.sendAny(to, sealed)
}

func (t *team) recvSealed(from int, tunnel *secure.Tunnel) []byte {
	sealed := t.recvAny(from)
	if t.err != nil {
		return nil
	}
	message, err := tunnel.Open(sealed)
	if err != nil {
		t.fail(err)
	}
	return message
}

// sendAny and recvAny move a message whose length the receiver does not know.

func (t *team) sendAny(to int, message []byte) {
	t.startSend(to, sys.Bytes([]int{len(message)}))
	t.send(to, message)
}

func (t *team) recvAny(from int) []byte {
	length := []int{0}
	t.recv(from, sys.Bytes(length))
	if t.err != nil {
		return nil
	}
	message := t.allocate(length[0])
	t.recv(from, message)
	return message
}
