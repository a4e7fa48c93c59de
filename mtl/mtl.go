// Package mtl defines a matching transport layer: a network, or a vendor's library, that pairs messages with
// receives by 64 match bits. The message layer cm sends through one. The package is volley's own, and may change.
//
// A transport knows peers, bits and bytes. cm asks only for what all libraries do alike, so there
// is no probe, synchronous send, truncation, receive by source or detection of failure here: cm
// builds those from short messages. It never sends to its own process.
//
// # The lock
//
// cm holds the process's lock whenever it calls a [Transport], so one needs no lock of its own, and
// must not wait for a peer. Calls come from any thread. Nothing calls back into Go, and Inject, Send,
// Recv, Cancel and Poll do not allocate.
//
// # Memory
//
// A buffer is part of [Config.Arena], or is pinned by cm, from Send or Recv until its operation
// completes or Close has returned. Where the network needs memory to be registered, the transport
// registers the arena once, and any other buffer for the length of its operation, unless a [Registrar] has been
// told of it.
package mtl

// A Peer is a transport's own number for a connection.
type Peer uint64

// An Op names a send or a receive. It is below [Config.Ops], and cm uses it again once it is over.
type Op int32

// A Transport is one process's endpoint. Delivery is reliable. Messages from one peer match in the
// order in which Inject and Send took them, each with the earliest receive that fits, and one that
// fits none is kept. Completions may come in any order.
//
// Inject, Send and Recv return false, and take nothing, while there is no room or no connection yet.
// cm tries again after a Poll. An error from Inject or Send ends all traffic with that peer.
type Transport interface {
	// Limits never changes.
	Limits() Limits

	// Address is what peers pass to Connect: at most MaxAddress bytes.
	Address() []byte

	// Connect is called before the first send to a peer, which calls it too. It only starts
	// connecting. An error says why the peer is out of reach.
	Connect(address []byte) (Peer, error)

	// Disconnect says that a peer has gone, or that nothing more is needed of it. Sends to it, and receives that
	// its messages have matched, then complete whatever it does, unless the transport is a [BulkOpener].
	// Its address may be passed to Connect again.
	Disconnect(Peer)

	// Inject sends a copy of up to Limits.Inject bytes, which are not pinned. No completion follows.
	Inject(to Peer, bits uint64, payload []byte) (taken bool, err error)

	// Send sends buf, which is not empty, and may read it until op completes. That may wait for the receive.
	Send(op Op, to Peer, bits uint64, buf []byte) (taken bool, err error)

	// Recv takes a message from any peer whose bits equal these wherever ignore has a zero. buf is
	// not empty, and no message that fits the bits is longer.
	Recv(op Op, bits, ignore uint64, buf []byte) (taken bool, err error)

	// Cancel withdraws a receive. If it returns true, the receive is over and has no completion. Otherwise
	// Poll reports either a message or ErrCanceled for it, unless it has done so already.
	Cancel(op Op) (withdrawn bool)

	// Poll makes progress, and returns some operations that have completed. The slice is good until
	// the next Poll, whatever else is called meanwhile.
	Poll() []Completion

	// Descriptor is for the library to wait on, or is negative if there is none that Arm can vouch for. Without one, peers
	// wake this process by other means, and cm polls on a timer while a transfer is under way.
	Descriptor() int

	// Arm prepares for sleep, or returns false if Poll has work now. After true, and until the next
	// call of any method, an arrival makes the descriptor readable, if there is one.
	Arm() bool

	// Close drops what is pending, and tells no peer. After it nothing in this process uses a buffer, and nothing
	// writes to one.
	Close() error
}

// A BulkOpener is a Transport that cannot end a transfer whose peer has gone, except by closing. cm passes callers'
// buffers only to further endpoints, which it can close without losing other messages.
type BulkOpener interface {
	// OpenBulk opens an endpoint for buffers outside the arena. It shares the numbers of operations with this one, and
	// has a descriptor if this one has. Any endpoint may send to any of a peer's once it has called Connect, which the
	// peer does not. The address of each fits in one short message, beside a header.
	// After an error cm copies long messages, and tries again later unless the error is errors.ErrUnsupported.
	OpenBulk() (Transport, error)
}

// A PeerReceiver is a Transport whose Disconnect can end a long receive only if it knows the sender.
type PeerReceiver interface {
	// RecvFrom is Recv for exact bits, which only that peer sends.
	RecvFrom(op Op, from Peer, bits uint64, buf []byte) (taken bool, err error)
}

// A Registrar is a Transport that can keep the memory of Alloc registered. It is never told of Go's heap, nor of a block
// that is no longer than Limits.Unaided.
type Registrar interface {
	// Register lasts until Deregister or Close. An error leaves nothing to undo.
	Register(memory []byte) error
	// Deregister is called once no operation uses the memory. It ignores any that is not registered.
	Deregister(memory []byte)
}

// An Inheritor is a Transport that reaches a spawned job only if that starts with some of its settings.
type Inheritor interface {
	// ChildEnviron returns them as environment variables, KEY=value. It never changes.
	ChildEnviron() []string
}

// MaxAddress is the length of the longest address.
const MaxAddress = 4096

// LeastBits is the fewest match bits that cm can work with.
const LeastBits = 44

// Limits says what a transport can do.
type Limits struct {
	// Bits is how many of the low bits are matched, from LeastBits to 64. cm leaves the rest zero.
	Bits int
	// Inject is the longest payload for Inject. It may be 0.
	Inject int
	// Message is the longest buffer for Send and Recv, and at least 256. cm splits longer ones.
	Message int
	// Unaided, unless it is 0, is the library's eager limit. A longer message needs its sender to make progress,
	// so one from a sender that has stopped would block the receive that it matched.
	Unaided int
	// Receives is how many may be pending at once, and at least 8.
	Receives int
	// Maskless says that the library cannot be trusted with ignore. cm then matches all short messages
	// itself: its only Recv with a mask is for every message that has the top bit clear. Those with the bit
	// set, which are the only ones outside the arena, need keep no order.
	Maskless bool
	// WholeJob has cm call Connect for every other rank of the job, in order, before any message.
	WholeJob bool
}

// A Completion ends an operation.
type Completion struct {
	Op   Op
	Bits uint64 // of the message that a receive took
	Len  int    // of that message
	Err  error  // wraps core.ErrCanceled if an earlier Cancel has taken effect
}
