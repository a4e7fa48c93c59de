package volley

import (
	"context"

	"github.com/volley/volley/internal/coll"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/dpm"
)

// IsInter reports whether c is an intercommunicator: one that joins a local group to a remote one.
// Its point-to-point ranks name the remote group. Barrier, Dup and Merge span both groups, and
// other collectives return [ErrInvalid].
func (c *Comm) IsInter() bool { return c.remote.Size() > 0 }

// RemoteGroup returns the other side of an intercommunicator, and is otherwise empty.
func (c *Comm) RemoteGroup() Group { return c.remote }

// CreateInter joins c's members to those of another communicator, with which it shares none, and
// introduces those that have never heard of each other. Each
// side's leader reaches the other's as remoteLeader on bridge, under a tag that is apart from those
// of messages. Only the leader's bridge, remoteLeader and tag count. If those are wrong, it cannot
// tell the other side, which goes on waiting.
func (c *Comm) CreateInter(ctx context.Context, leader int, bridge *Comm, remoteLeader, tag int) (*Comm, error) {
	op := coll.CreateInter.String()
	if err := c.collectives.Refuses(coll.CreateInter); err != nil {
		return nil, err
	}
	meeting := coll.InterArgs{Leader: leader}
	if c.rank == leader {
		meeting.Group = core.AppendGroup(nil, c.local.members)
		meeting.Bridge, meeting.Invalid = c.bridgeTo(bridge, remoteLeader, tag)
	}
	var id commID
	done := func() {}
	defer func() { done() }()
	theirs, err := c.collectives.ExchangeGroups(ctx, meeting, func(nonce uint64) {
		id = worldID.child(byNonce, nonce)
		done = c.process.expect(id)
	})
	if err != nil {
		return nil, err
	}
	remote, err := core.ParseGroup(theirs)
	if err != nil {
		return nil, processError(op, err)
	}
	if job := c.local.Name(0).Job; !c.local.members.Within(job) || !remote.Within(job) {
		return c.introduce(ctx, leader, id, bridge, remoteLeader)
	}
	for name := range remote.All() {
		if c.local.members.Has(name) || !c.process.directory.Knows(name) {
			return nil, processError(op, core.Invalidf("%v is on both sides, or in no job", name))
		}
	}
	return c.process.newComm(id, c.local, Group{remote}), nil
}

// introduce is the rest of CreateInter where jobs mix. The leaders give the id that all are expecting to an
// intercommunicator of their own, on which they hold a meeting.
func (c *Comm) introduce(ctx context.Context, leader int, id commID, bridge *Comm, remoteLeader int) (*Comm, error) {
	var leaders leadersWire
	if p := c.process; c.rank == leader {
		pair := p.newComm(id, p.self.local, Group{core.Range(bridge.peers.Name(remoteLeader), 1)})
		defer pair.Free() //nolint:errcheck // it has no attributes
		leaders = leadersWire{pair.collectives, p.others.Tunnels(pair.everyone.members)}
	}
	return c.meet(coll.CreateInter, leader, func(side dpm.Side, _ func()) error { return c.process.others.Handshake(ctx, side, leaders) })
}

type leadersWire struct {
	pair    *coll.Comm
	tunnels coll.Tunnels
}

func (w leadersWire) Swap(ctx context.Context, message []byte) ([]byte, error) {
	return w.pair.SwapPrivately(ctx, message, w.tunnels)
}

func (leadersWire) Remote() bool { return false } // if they are, they listen for other hosts already

func (c *Comm) bridgeTo(bridge *Comm, remoteLeader, tag int) (*coll.Bridge, error) {
	switch {
	case bridge == nil || bridge.process != c.process:
		return nil, core.Invalidf("the leader needs a bridge of its own process")
	case !bridge.has(remoteLeader):
		return nil, core.Invalidf("remote leader %d is not from 0 to %d", remoteLeader, bridge.peers.Size()-1)
	case checkTag(tag) != nil:
		return nil, checkTag(tag)
	}
	name := bridge.peers.Name(remoteLeader)
	if c.local.members.Has(name) {
		return nil, core.Invalidf("remote leader %d is on this side", remoteLeader)
	}
	rank, _ := bridge.everyone.Rank(name)
	return &coll.Bridge{Comm: bridge.collectives, Rank: rank, Tag: tag}, nil
}

// span returns both sides as one group, in an order on which they agree.
func span(local, remote Group) Group {
	switch {
	case remote.Size() == 0:
		return local
	case core.CompareNames(local.Name(0), remote.Name(0)) < 0:
		return local.Union(remote)
	}
	return remote.Union(local)
}

// Merge returns an ordinary communicator of both sides of an intercommunicator. The side that
// passes high comes second; if both pass the same, the order is still the same at all members.
func (c *Comm) Merge(ctx context.Context, high bool) (*Comm, error) {
	if !c.IsInter() {
		return nil, processError(coll.Merge.String(), core.Invalidf("not an intercommunicator"))
	}
	id := c.nextID()
	defer c.process.expect(id)()
	first, second, side := c.local, c.remote, 0
	if c.everyone.Name(0) != first.Name(0) {
		first, second, side = second, first, 1
	}
	// For each side: whether any member says low, and whether any says high.
	votes := make([]uint64, 4)
	if high {
		votes[2*side+1] = 1
	} else {
		votes[2*side] = 1
	}
	if err := c.collectives.Highest(ctx, coll.Merge, votes); err != nil {
		return nil, err
	}
	if votes[0] == votes[1] || votes[2] == votes[3] {
		return nil, processError(coll.Merge.String(), core.Invalidf("members of one side disagree about high"))
	}
	if votes[1] > votes[3] {
		first, second = second, first
	}
	return c.process.newComm(id, first.Union(second), Group{}), nil
}
