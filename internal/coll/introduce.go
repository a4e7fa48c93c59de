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

// A Meeting is one member's arguments for introducing its group to another.
type Meeting struct {
	Leader int
	// The rest matters only at the leader. With an error in Invalid, it leaves at once.
	Bridge   *Bridge
	Greeting []byte
	Invalid  error
}

// A Bridge leads to the leader of another group. It serves one call.
type Bridge struct {
	Comm      *Comm
	Rank, Tag int

	sending     request.Handle
	sent, heard bool
}

const nonceSize = 8

// Introduce returns the other leader's greeting. On the way it calls expect with a random number, and
// no member of either group finishes before all have done so.
//
// Each leader sends once its own group is ready. The lower one draws the number, and so goes first.
func (c *Comm) Introduce(ctx context.Context, m Meeting, expect func(nonce uint64)) (theirs []byte, err error) {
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
		allreduceAll[struct{}](t, nil, nil, nil)
	}
	if b != nil {
		b.send(t, slices.Concat(sys.Bytes(nonce), m.Greeting))
		b.receive(t, &theirs)
		b.settle(t)
	}
	theirs = t.bcastAny(m.Leader, theirs)
	return theirs, t.end()
}

func (b *Bridge) send(t *team, message []byte) {
	if t.err == nil {
		b.sending, b.sent = b.Comm.Bridged.Isend(b.Rank, b.Tag, message, true), true
	}
}

// receive takes the other leader's message unless it has already, and returns its nonce.
func (b *Bridge) receive(t *team, greeting *[]byte) (nonce []byte) {
	if t.err != nil || b.heard {
		return nil
	}
	defer b.Comm.watchAside(b.Comm.Bridged)()
	ctx, cancel := t.comm.WhileSound(t.ctx)
	defer cancel()
	status, claim, err := b.Comm.Bridged.Mprobe(ctx, b.Rank, b.Tag)
	message := make([]byte, status.Len)
	if b.heard = err == nil; b.heard {
		_, err = claim.Take(message, false).Block(ctx)
	}
	switch {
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
	case len(message) < nonceSize:
		t.fail(fmt.Errorf("%w, in the other group", core.ErrAbandoned))
	default:
		nonce, *greeting = message[:nonceSize], message[nonceSize:]
	}
	return nonce
}

// settle sees that a call which has failed still delivers one message and consumes one, so that the
// other leader is not left waiting and a later call meets no remains. An empty one says that it failed.
func (b *Bridge) settle(t *team) {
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
	if !b.heard {
		b.Comm.Bridged.Irecv(b.Rank, b.Tag, nil)
	}
}
