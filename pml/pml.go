// Package pml is the point-to-point message layer: what the root package needs of one, and the choice among
// them. The package is volley's own, and may change.
package pml

import (
	"context"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
)

// A Layer is one process's message layer. It is safe for concurrent use.
type Layer interface {
	// NewComm returns the communicator with a context id that this process has never used. Its
	// ranks name members of group, to whom this process is rank.
	NewComm(context uint64, group core.Group, rank int) Comm

	// ExpectComm keeps messages for a context that does not exist yet, until done is called. Others
	// that find no communicator are taken to be for a freed one. So no member may send on a new
	// communicator before all have called ExpectComm.
	ExpectComm(context uint64) (done func())

	// Notify takes over a notice of up to core.MaxNotice bytes, and never waits. Unless the peer is
	// gone, its listener gets the notice, after the sends to it that have completed.
	Notify(peer core.Name, notice []byte)
	// Listen is called once, before the job has formed.
	Listen(core.Listener)
	// Formed is called once, when it has. It fails if the ranks are seen to have chosen different layers.
	Formed(ctx context.Context) error
	// Attend keeps progress prompt until done is called, for a caller that waits for notices.
	Attend() (done func())

	// Fail breaks with a peer for good, unless it has closed, and returns its fate. cause wraps
	// ErrProcFailed. If the peer is this process, it breaks with all, and every operation fails.
	Fail(peer core.Name, cause error) core.Fate
	// Blame counts a peer among the failures, unless it has closed, and leaves its links alone.
	Blame(peer core.Name)
	// Failures returns the ranks of the members that count as failed, in order. It has every one that an operation has reported.
	Failures(members core.Group) []int
	// Delayed reports whether the wait for a peer is the doing of the network, of first contact or of this process.
	Delayed(peer core.Name) bool
	// Refuses reports whether first contact finds nothing listening, and no launcher can say why. The peer has probably left.
	Refuses(peer core.Name) bool

	// Widen has the transports listen for other hosts, and amends this process's records.
	Widen() error
	// ChildEnviron returns the variables that a spawned job needs to reach this one.
	ChildEnviron() []string
	// Part starts to end the links to peers that the directory no longer knows. It never waits.
	Part(peers []core.Name)
	// Forget waits for peers that are parting, and drops all that it holds for those whose links have
	// ended in order, so that they can be met afresh.
	Forget(ctx context.Context, peers []core.Name) error

	// Uses reports whether a send or a receive that has not completed has a buffer in memory. Unlike the other
	// methods, it needs the engine's lock.
	Uses(memory []byte) bool

	// Contact says what carries the messages between this process and a peer.
	Contact(peer core.Name) core.Contact

	// Inspect says what the layer holds. Unless visit is nil, it gets each operation that is pending and each
	// unmatched message that the layer can see, with the lock held: it must neither wait nor call the layer.
	Inspect(visit func(core.Item)) core.Usage

	// Close ends the layer in good order, and Abort as a crash would. Only one is called, once.
	Close(*core.Patience) error
	Abort() error
}

// A Comm carries one communicator's messages, by the rules of the root package's methods of the
// same names. The caller has checked ranks and tags, and has dealt with ProcNull.
type Comm interface {
	Send(ctx context.Context, dst, tag int, buf []byte, sync bool) error
	Isend(dst, tag int, buf []byte, sync bool) request.Handle
	TrySend(dst, tag int, buf []byte) (sent bool, err error)
	Recv(ctx context.Context, source, tag int, buf []byte) (core.Status, error)
	// TryRecv is Recv, if a message that fits comes within a few microseconds. Otherwise it has no effect, and it may always say no.
	TryRecv(source, tag int, buf []byte) (status core.Status, received bool)
	Irecv(source, tag int, buf []byte) request.Handle
	Probe(ctx context.Context, source, tag int) (core.Status, error)
	Iprobe(source, tag int) (status core.Status, found bool, err error)
	Mprobe(ctx context.Context, source, tag int) (status core.Status, claim request.Handle, err error)
	Warm(rank int) request.Handle
	// Prepare is a hint that a short send to dst follows within some tens of nanoseconds.
	Prepare(dst int)

	// Drain waits until no operation is pending.
	Drain(ctx context.Context) error

	// Acknowledge keeps these failures from ending receives from AnySource.
	Acknowledge(failed core.Group)

	// Fail ends every pending and later operation with err, except transfers that have matched, and
	// discards messages. Free does so with ErrClosed, and forgets the context.
	Fail(err error)
	Free()

	// Awaited returns the ranks that pending operations wait for. Withdraw cancels those that have a
	// rank and a tag, either of which may be a wildcard.
	Awaited() []int
	Withdraw(rank, tag int)

	// OnUnexpected has report called, with the lock held, for each message that is kept for a later receive,
	// starting with those that are there.
	OnUnexpected(report func(core.Status))
}
