package btl

import "context"

// A Link is a reliable, ordered channel in both directions between two processes. It lives from
// Attach until its sink's Ended. Its methods stay safe to call after that, and refuse all work.
type Link interface {
	// Limits never changes, and has the same MaxFrame at both ends.
	Limits() Limits

	// Send copies header and payload as one frame of 1 to MaxFrame bytes, which then travels
	// without further calls but Poll. If there is no room, Send takes nothing and returns false.
	Send(header, payload []byte) bool

	// Shutdown ends the link in order. It refuses further work and delivers nothing more, while
	// all that it took still reaches the peer. Ended(nil) follows here once that no longer
	// depends on this process, even if the peer dies meanwhile, and at the peer after the last frame.
	Shutdown()

	// Abort breaks the link, even during Shutdown, as a crash would. Frames that have arrived may
	// still be delivered. Ended follows at both ends, with an error, unless the peer has had all
	// of a Shutdown already.
	Abort()
}

// Limits says what a link can carry.
type Limits struct {
	// MaxFrame is the longest frame that Send takes. It is at least MinFrame.
	MaxFrame int
	// Eager is the longest payload that is worth sending before its receiver asks for it.
	Eager int
	// Bandwidth, in Mbit/s, weighs the link against others when bulk data is striped.
	Bandwidth int
	// Packed is for a Resumable that is a Batcher. The library packs short frames together up to so many bytes, and gives the link
	// those as a batch. With 0 it packs up to MaxFrame.
	Packed int
}

// Bounds that hold for every link.
const (
	MinFrame  = 256     // the least MaxFrame
	MaxHeader = 64      // the longest header of a frame or a stream
	MaxKey    = 64      // the longest key from Expose
	MaxStream = 1 << 20 // the longest payload of one stream
)

// A Sink takes what arrives on one link. When a method returns an error the peer has broken the
// protocol: the transport delivers nothing more, aborts the link, and ends it with that error.
type Sink interface {
	// Deliver borrows one frame for the length of the call.
	Deliver(frame []byte) error

	// Place returns the size bytes into which a stream's payload goes. The transport may write to
	// them until it calls Placed, or Ended instead. A link has one stream placed at a time.
	Place(header []byte, size int) ([]byte, error)

	// Placed says that the payload is all there.
	Placed()

	// Ended is the last call. err is nil after a Shutdown at either end. Every frame that arrived
	// whole before the peer closed or died has been delivered, every Completion has been called,
	// and neither the link nor the peer will write to a buffer that it was lent.
	Ended(err error)
}

// A Completion learns, exactly once, that a link has finished with a buffer.
type Completion interface {
	Complete(err error)
}

// Batcher is implemented by a Link on which several frames cost little more than one.
type Batcher interface {
	// Hold lets Send keep frames back until Flush, which follows before the lock is released.
	Hold()
	Flush()
}

// Streamer is implemented by a Link that moves large payloads without copying them into frames.
type Streamer interface {
	// Stream copies header and borrows 1 to MaxStream bytes of payload until done is called. The
	// peer's sink gets Place and Placed, in no particular order with frames. If there is no room,
	// Stream takes nothing and returns false.
	Stream(header, payload []byte, done Completion) bool
}

// Getter is implemented by a Link whose ends can read each other's memory.
type Getter interface {
	// Expose lets the peer read buf, and appends to key what the peer must pass to Get. It
	// returns key unchanged if it cannot.
	Expose(key, buf []byte) []byte

	// Conceal undoes Expose, once the peer is known to have finished with the key. The end of the
	// link conceals everything: a Get that overlaps it fails.
	Conceal(key []byte)

	// Get fills dst, which is not empty, from the start of the buffer that the peer exposed, and
	// then calls done. It borrows key for the length of the call. If Get returns false or done
	// gets an error, the link may be sound still, and the data can go another way.
	Get(dst, key []byte, done Completion) bool
}

// Staller is implemented by a Link that watches its network, and ends with an error that wraps [os.ErrDeadlineExceeded] once
// that has acknowledged nothing for Host.Timeout.
type Staller interface {
	// Stalled reports that the link is waiting for the network now. Heartbeats do not hold that time against the peer.
	Stalled() bool
}

// Encrypter is implemented by a Link that may encrypt what it carries. The library only reports that.
type Encrypter interface {
	Encrypted() bool
}

// Locator is implemented by a Link that may use one of several devices. The library only reports that.
type Locator interface {
	// Device names the one at this end, or is empty.
	Device() string
}

// Resumable is implemented by a Link whose connection can break while both processes live. The library then keeps what it
// has sent until the peer has it, and goes on over a successor: a later link of the same transport, peer and rail.
//
// Both ends implement it, or neither. Both attach a rail's links in the same order, though either may miss some. Streams
// arrive in the order in which they were sent. All of a rail's links have the same MaxFrame, which is at least MinFrame + MaxHeader.
// Of the link's other optional interfaces, the library uses Streamer, Staller, Encrypter and Locator. It uses Getter, Granter and
// Accessor of a Streamer that has all three. Such a link must refuse the keys of its predecessors.
type Resumable interface {
	// Rail tells apart the transport's links to one peer. It is the same at both ends.
	Rail() int
	// Redial makes one attempt to attach a successor at both ends, by any path, and returns nil if there is one already. Only the
	// process at the link's other end may get it. Redial is called without the lock, by either end or both, after the link
	// has ended with an error or while it is stalled. It follows the rules of Connect, but never says goodbye.
	// If the peer's transport has been told to Forget this process, only this end attaches the successor, which then ends in order.
	//
	// An error that wraps ErrGone and not ErrPassing ends the attempts. It is for evidence that the peer has died, or has refused the
	// successor with ErrGone.
	Redial(ctx context.Context) error
}

// StandIn is implemented by a Resumable that is one of the links of another transport's rail.
type StandIn interface {
	// StandsInFor names that transport, and says why it has no link of its own.
	StandsInFor() (transport string, why error)
}
