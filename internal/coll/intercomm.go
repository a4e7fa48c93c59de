package coll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/sys"
)

// InterArgs are one member's arguments to ExchangeGroups.
type InterArgs struct {
	Leader int
	// The other fields matter only at the leader, which abandons the call at once if Invalid is not nil.
	Bridge  *Bridge
	Group   []byte
	Invalid error
}

// A Bridge leads to the leader of another group. It serves one call.
type Bridge struct {
	Comm      *Comm
	Rank, Tag int

	sending        request.Handle // zero once it is collected
	sent, received bool
}

const nonceSize = 8

// ExchangeGroups is the core of MPI_Intercomm_create, and returns the other leader's Group at every member. It calls
// expect with a nonce that both groups share. No member of either returns before all have called expect.
//
// Each leader sends once its own group is ready. The one with the lower rank picks the nonce, and so goes first.
func (c *Comm) ExchangeGroups(ctx context.Context, m InterArgs, expect func(nonce uint64)) (theirs []byte, err error) {
	k := checker{c, m.Invalid}
	k.root(m.Leader)
	t, _ := c.begin(ctx, CreateInter, uint64(m.Leader), k.err)
	b, nonce := m.Bridge, []uint64{rand.Uint64()}
	if b != nil && b.Rank < b.Comm.Rank {
		copy(sys.Bytes(nonce), b.receive(t, &theirs))
	}
	if t.err == nil {
		t.bcast(m.Leader, sys.Bytes(nonce))
	}
	if t.err == nil {
		expect(nonce[0])
		t.allreduceAll(nil, nil, &highest)
	}
	if b != nil {
		b.send(t, slices.Concat(sys.Bytes(nonce), m.Group))
		b.receive(t, &theirs)
		b.finishSend(t)
		b.cleanUp(t)
	}
	theirs = t.bcastAny(m.Leader, theirs)
	return theirs, t.end()
}

func (b *Bridge) send(t *team, message []byte) {
	if t.err == nil {
		b.sending, b.sent = b.Comm.Bridged.Isend(b.Rank, b.Tag, message, true), true
	}
}

// receive stores the other leader's group and returns its nonce. It does nothing if it has succeeded before.
func (b *Bridge) receive(t *team, group *[]byte) (nonce []byte) {
	if t.err != nil || b.received {
		return nil
	}
	var message []byte
	b.await(t, func(ctx context.Context) error {
		status, claim, err := b.Comm.Bridged.Mprobe(ctx, b.Rank, b.Tag)
		message, b.received = t.allocate(status.Len), err == nil
		if b.received {
			_, err = claim.Take(message, false).Block(ctx)
		}
		return err
	})
	if len(message) < nonceSize {
		t.fail(fmt.Errorf("%w, in the other group", core.ErrAbandoned))
	}
	if t.err == nil {
		nonce, *group = message[:nonceSize], message[nonceSize:]
	}
	return nonce
}

// finishSend waits until the other leader has this one's message, which freeing the bridge would otherwise withdraw.
func (b *Bridge) finishSend(t *team) {
	if t.err == nil {
		b.await(t, func(ctx context.Context) error {
			_, err := b.sending.Block(ctx)
			b.sending, b.sent = request.Handle{}, err == nil
			return err
		})
	}
}

// await runs a transfer on the bridge, and fails the call with its error.
func (b *Bridge) await(t *team, transfer func(context.Context) error) {
	defer b.Comm.watchUnnumbered(b.Comm.Bridged)()
	ctx, cancel := t.comm.UntilBroken(t.ctx)
	defer cancel()
	switch err := transfer(ctx); {
	case err != nil && ctx.Err() != nil:
		t.fail(cmp.Or(t.ctx.Err(), t.comm.Failure()))
	case errors.Is(err, core.ErrCanceled):
		t.fail(fmt.Errorf("%w: the other leader has freed the bridge", core.ErrAbandoned))
	case errors.Is(err, core.ErrPeerClosed):
		t.fail(fmt.Errorf("%w: %w", core.ErrAbandoned, err))
	case errors.Is(err, core.ErrClosed) && t.comm.broken.Err() == nil:
		t.fail(core.Invalidf("the bridge is closed"))
	case err != nil:
		t.fail(err)
	}
}

// cleanUp makes a failed call still send one message and receive one, so that the other leader does not hang and a
// later call finds no stale message. An empty message reports the failure.
func (b *Bridge) cleanUp(t *team) {
	if t.err == nil {
		return
	}
	if b.sent {
		b.sending.Cancel()
		_, err := b.sending.Block(context.Background())
		b.sent = err == nil
	}
	if !b.sent {
		b.Comm.Bridged.Isend(b.Rank, b.Tag, nil, false)
	}
	if !b.received {
		b.Comm.Bridged.Irecv(b.Rank, b.Tag, nil)
	}
}
