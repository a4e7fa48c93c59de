package ob1

import (
	"cmp"
	"context"
	"fmt"

	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/pml/ob1/wire"
)

// A Guest is another message layer, which moves messages by itself and leaves the rest to ob1: who is
// gone, notices, windows and partings. It is called with the lock held.
type Guest interface {
	// Stir says that a peer is gone or out of reach, or that Expect may have another answer. It and Nudged
	// may come from inside a transport, so they must not use the Host.
	Stir()
	// Nudged passes on a peer's Nudge.
	Nudged(from core.Name, word int)
	// Forgot says that the next peer of this name is new.
	Forgot(core.Name)
}

// guestTrailer is what a guest may add to the longest notice.
const guestTrailer = 8

// A Host is the Layer as its guest sees it. Its own methods need the lock, unless they say otherwise.
type Host struct{ Layer *Layer }

// OpenHost is Open for a guest, which starts the engine afresh and passes on Poll and Arm. Only processes with
// the same choice, the parameters that select the guest, connect to each other.
func OpenHost(ctx context.Context, config bml.Config, params param.Values, choice string, guest Guest) (Host, error) {
	l, err := open(ctx, config, params, choice, guest)
	return Host{l}, err
}

// vet compares the choice in a peer's greeting with this process's.
func (l *Layer) vet(greeting []byte) error {
	if theirs := string(greeting[min(len(greeting), budgetSize):]); theirs != l.choice {
		return fmt.Errorf("it chose %.40q and this process %q; all must choose alike", cmp.Or(theirs, "pml=ob1"), cmp.Or(l.choice, "pml=ob1"))
	}
	return nil
}

// Vet checks a peer's choice without connecting. It is called without the lock.
func (h Host) Vet(ctx context.Context, name core.Name) error {
	if _, err := h.Layer.bml.Greeting(ctx, name); err != nil {
		return fmt.Errorf("%w: rank %d: %w", core.ErrUnreachable, name.Rank, err)
	}
	return nil
}

// Budget is the parameter eager_budget. It needs no lock.
func (h Host) Budget() int { return h.Layer.budget }

// Descriptors returns those of the transports. It needs no lock.
func (h Host) Descriptors() []int { return h.Layer.bml.Descriptors() }

// Poll is as in progress.Source.
func (h Host) Poll(sweep bool) int { return (*events)(h.Layer).Poll(sweep) }

// Arm is as in progress.Source.
func (h Host) Arm() bool { return (*events)(h.Layer).Arm() }

// Peer returns a peer, without connecting.
func (h Host) Peer(name core.Name) *bml.Peer { return h.Layer.peer(name).Peer }

// Notify is [Layer.Notify].
func (h Host) Notify(name core.Name, notice []byte) { h.Layer.notify(name, notice) }

// Nudge sends a number to a peer that has a link, and does not allocate.
func (h Host) Nudge(name core.Name, word int) {
	if p := h.Layer.peers[name]; p != nil {
		p.tell(wire.Header{Kind: wire.Nudge, Length: word})
		p.advanceNow()
	}
}

// Fail breaks a peer's links.
func (h Host) Fail(p *bml.Peer, cause error) { h.Layer.bml.Fail(p, cause) }

// Part is [Layer.Part].
func (h Host) Part(name core.Name) { h.Layer.part(name) }

// Until makes progress until done, and releases the lock meanwhile.
func (h Host) Until(ctx context.Context, done func() bool) error { return h.Layer.until(ctx, done) }

// Members knows which members of a guest's communicator may still send.
type Members struct{ comm *Comm }

// NewMembers takes the lock.
func (h Host) NewMembers(context uint64, group core.Group, rank int) Members {
	return Members{h.Layer.NewComm(context, group, rank)}
}

// Expect prepares to wait for a message from source, or says why none will come.
func (m Members) Expect(source int) error {
	m.comm.probedAny = m.comm.probedAny || source == core.AnySource
	return m.comm.expect(source)
}

// SentToSelf makes this process a possible sender.
func (m Members) SentToSelf() { m.comm.sentToSelf = true }

// Describe wraps err for an operation with a rank, which may be AnySource.
func (m Members) Describe(op string, rank, tag int, err error) error {
	return m.comm.describe(op, rank, tag, err)
}

// Acknowledge is [Comm.Acknowledge], and takes the lock.
func (m Members) Acknowledge(count int) { m.comm.Acknowledge(count) }

// Free takes the lock.
func (m Members) Free() { m.comm.Free() }

func (l *Layer) stirGuest() {
	if l.guest != nil {
		l.guest.Stir()
	}
}
