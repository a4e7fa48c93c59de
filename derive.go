package volley

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/volley/volley/internal/coll"
	"github.com/volley/volley/internal/core"
)

// Group returns the members of c, or on an intercommunicator the local ones.
func (c *Comm) Group() Group { return c.local }

// Dup returns a communicator with the same members, whose messages and collectives are its own.
// Attributes are not copied.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) {
	id := c.nextID()
	defer c.process.expect(id)()
	if err := c.collectives.Highest(ctx, coll.Dup, nil); err != nil {
		return nil, err
	}
	dup := c.process.newComm(id, c.local, c.remote)
	dup.collectives.Inherit(c.collectives)
	return dup, nil
}

// Split returns a communicator of the members that pass the same color, ordered by key and then by
// rank. It gives nil to members that pass a negative color.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	id := c.nextID() // the parts can share it, since they share no member
	defer c.process.expect(id)()
	type wish struct{ color, key, rank int }
	wishes, err := coll.Collect(ctx, c.collectives, coll.Split, wish{color, key, c.rank})
	if err != nil || color < 0 {
		return nil, err
	}
	wishes = slices.DeleteFunc(wishes, func(w wish) bool { return w.color != color })
	slices.SortStableFunc(wishes, func(a, b wish) int { return cmp.Compare(a.key, b.key) })
	names := make([]Name, len(wishes))
	for i, w := range wishes {
		names[i] = c.local.Name(w.rank)
	}
	return c.process.newComm(id, groupOf(names), Group{}), nil
}

// SplitShared returns a communicator of the members that can share memory with this one, in their order. Those run
// under the same kernel and in the same network namespace, whatever their hosts are called and whichever transports are on.
func (c *Comm) SplitShared(ctx context.Context) (*Comm, error) {
	return c.Split(ctx, int(c.process.directory.OwnHost().ID>>1), 0)
}

// CreateGroup returns a communicator of g, which is part of c. It is collective over g alone, and
// gives nil at once to a caller outside it. Calls that overlap need different tags, which are
// apart from those of messages.
func (c *Comm) CreateGroup(ctx context.Context, g Group, tag int) (*Comm, error) {
	if err := c.collectives.Refuses(coll.CreateGroup); err != nil {
		return nil, err
	}
	invalid := checkTag(tag)
	ranks := make([]int, g.Size())
	for i := range ranks {
		var member bool
		ranks[i], member = c.local.Rank(g.Name(i))
		if !member {
			invalid = core.Invalidf("rank %d of the group is not in the communicator", i)
		}
	}
	if !g.members.Has(c.process.directory.Self()) {
		return nil, processError(coll.CreateGroup.String(), invalid)
	}
	nonce, err := c.collectives.HighestAmong(ctx, ranks, tag, rand.Uint64(), invalid)
	if err != nil {
		return nil, err
	}
	id := c.id.child(byNonce, nonce)
	defer c.process.expect(id)()
	if _, err := c.collectives.HighestAmong(ctx, ranks, tag, 0, nil); err != nil {
		return nil, err
	}
	return c.process.newComm(id, g, Group{}), nil
}

// Free is local. It fails pending operations with [ErrClosed] and discards messages, queued or yet
// to come; their sends complete. It first closes each attribute that is an io.Closer, newest first;
// if one fails, c stays usable and keeps those that are left. World and Self cannot be freed.
func (c *Comm) Free() error {
	if c == c.process.world || c == c.process.self {
		return processError("free", core.Invalidf("World and Self cannot be freed"))
	}
	if err := c.attributes.close(); err != nil {
		return processError("free", err)
	}
	if c.freed.Swap(true) {
		return processError("free", ErrClosed)
	}
	c.recovery.Free()
	c.messages.Free()
	c.collectives.Free()
	if c.release != nil {
		c.release()
	}
	return nil
}
