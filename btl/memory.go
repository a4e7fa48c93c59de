package btl

import "github.com/volley/volley/internal/core"

// This file has the optional capabilities for memory that the library itself has mapped: that of
// volley.Alloc, and of windows. Without them, such memory is sent like any other, and a window is
// reached with frames. The methods are called with the lock held unless they say otherwise. All but
// Transfer may be called from inside a Sink.

// A File is memory that another process can map through FD, where the system allows that. All its
// pages exist, and its size is sealed.
type File struct {
	Bytes []byte
	FD    int
}

// Sharer is implemented by a Transport whose peers can map files. It may not have opened.
type Sharer interface {
	// Share lets the transport pass f to a peer with which it exchanges a message that lies in f.
	Share(f *File)
	// Unshare undoes Share, once no operation uses f. Peers let go of it soon after.
	Unshare(f *File)
}

// A Use says what peers may do with registered memory.
type Use uint8

// The uses.
const (
	ForMessages Use = iota // read it, once they have been sent a message from it
	ForWindow              // read and write it, once they have been granted it
)

// Registrar is implemented by a Transport whose devices must be told of memory. Its methods are
// called without the lock, and do nothing unless it is open.
type Registrar interface {
	// Register reports whether any device has taken the memory. An error leaves nothing to undo.
	Register(memory []byte, use Use) (taken bool, err error)
	// Deregister returns once no device can touch what Register was given.
	Deregister(memory []byte)
}

// Granter is implemented by a Link through which the peer can reach a window by itself.
type Granter interface {
	// Grant returns a key of up to MaxKey bytes for the window that starts f, or nil.
	Grant(f *File) (key []byte)
}

// Mapper is implemented by a Link that can map what its peer grants.
type Mapper interface {
	// Map returns the whole file, which the caller must unmap, or nil. A key is good for one call.
	Map(key []byte) []byte
}

// Accessor is implemented by a Link whose device reaches what its peer grants. A transfer with a
// key that the peer has deregistered breaks the link.
type Accessor interface {
	// Transfer borrows t's buffer until it calls done, which for a Put is when the data is visible.
	// It returns false, or done gets an error, only if the link is ending or the key is not this link's. The error wraps
	// ErrInDoubt for an atomic that the device had been given.
	Transfer(t Transfer, done Completion) bool

	// Adapter names the device at this end, or is empty if that has no atomics. Those of one adapter
	// are atomic against each other, and against nothing else.
	Adapter() string
}

// ErrInDoubt is the same as volley.ErrInDoubt.
var ErrInDoubt = core.ErrInDoubt

// A Verb is a kind of access to a window.
type Verb uint8

// The verbs.
const (
	Put Verb = iota
	Get
	FetchAdd
	CompareSwap
)

// Atomic reports whether v works on one word.
func (v Verb) Atomic() bool { return v >= FetchAdd }

// WordSize is the size and the alignment of what atomics work on.
const WordSize = 8

// A Transfer is one access to a window.
type Transfer struct {
	Verb           Verb
	Key            []byte
	Offset         int
	Buf            []byte // not empty; an atomic leaves the old word in it
	Operand, Value uint64 // the delta; or the word to expect, and the one to store
}

// Evicter is implemented by a Link whose end can have to wait for the peer, because the peer may be
// in the middle of a write to this process.
type Evicter interface {
	// Evict follows Abort when the peer has been declared failed. The link must then end even if the
	// peer never runs again.
	Evict()
}
