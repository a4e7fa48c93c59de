package volley

import "github.com/volley/volley/internal/core"

// WithObserver reports each step in the life of a send or receive. Probes, collectives and windows have
// none. Under the cm layer there are no Unexpected or Matched events.
//
// A Process calls f once at a time, from any goroutine, and receives no message meanwhile. So f must be quick,
// and must not call the library.
func WithObserver(f func(Event)) Option { return func(o *options) { o.observer = f } }

// An EventKind is a step in the life of a send or receive.
type EventKind = core.EventKind

// The steps. Every operation is Posted and Completed, once each.
const (
	// Posted starts an operation. Status has its arguments: Len is that of the buffer, and a receive's may have wildcards.
	Posted = core.Posted
	// Unexpected says that a message has come before its receive. It belongs to no operation, so Request is 0.
	Unexpected = core.Unexpected
	// Matched says that a receive has found its message. The data of a long one has yet to move.
	Matched = core.Matched
	// Completed ends an operation, whether or not anybody waits for it. If it failed, other than with
	// [ErrTruncated], Status is as it was posted, with a Len of 0.
	Completed = core.Completed
)

// An Event is one step of one operation.
//
//	type Event struct {
//		Kind    EventKind
//		Time    time.Time
//		Request uint64 // the same in all of an operation's events, and in no other's of this Process
//		Send    bool
//		Status  Status // Source is the peer, which for a send is the destination
//	}
type Event = core.Event
