// Package service joins programs that are started, stopped and upgraded separately: a server at a lasting address, and clients
// that call it, open streams to it and subscribe to its topics. It needs no launcher, name server or daemon.
//
// An address is "host:port" or "unix:PATH". It only introduces the two. Data then takes the best of the Process's
// transports that reaches the peer. Through a path, containers that share only a directory use shared memory.
//
// Rules that hold for every call:
//   - Everything is safe for concurrent use, except one Subscription.
//   - A deadline is hard. A call returns when its context ends, whatever the peer does, a stopped one included.
//     After it returns, nothing touches its buffers.
//   - A fault stays in its connection. No client can stop, stall or fail the server, another client or either's job,
//     and the memory that it can make the server hold is bounded. The one exception is a Reliable subscriber, which
//     paces its topic unless Allow forbids that.
//   - A peer is no rank. It learns no job's secret, and can reach only the memory of what is sent to it. It cannot
//     send on a communicator, or declare anybody failed.
//   - Nothing is delivered twice or out of order, and nothing is lost in silence.
//   - Two builds of volley talk to each other, so that one side can be upgraded at a time.
//
// docs/services.md and docs/topics.md have the limits.
package service

import (
	"errors"
	"slices"
	"strings"

	"github.com/volley/volley"
	"github.com/volley/volley/bml"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/service/internal/wire"
)

// Errors are *volley.OpError. Besides these, they wrap a context's error, volley.ErrInvalid or volley.ErrClosed.
var (
	ErrInterrupted = errors.New("the connection broke, and the call may have run")
	ErrRefused     = errors.New("the two ends do not trust each other, or share no protocol")
	ErrNotFound    = errors.New("the server has no such method, stream or topic")
	ErrTooLong     = errors.New("the message is past a limit")
)

// A RemoteError is what a handler returned. A handler's panic is logged at the server, and comes with no detail.
type RemoteError struct{ Message string }

func (e *RemoteError) Error() string { return plain.Lines(e.Message) }

// opError returns nil for nil. subject is an address, or a name at one.
func opError(op, subject string, err error) error {
	if err == nil {
		return nil
	}
	text := plain.Text(subject + ": " + strings.TrimPrefix(err.Error(), "volley: "))
	return &volley.OpError{Op: op, Rank: volley.ProcNull, Tag: volley.AnyTag, Err: &describedError{text, err}}
}

type describedError struct {
	text  string
	cause error
}

func (e *describedError) Error() string { return e.text }
func (e *describedError) Unwrap() error { return e.cause }

// linksOf returns p's BML. The lock of its engine guards everything in this package. A method that is not exported needs
// that lock, unless it says otherwise.
func linksOf(p *volley.Process) *bml.BML { return p.Self().Attr(bml.Key{}).(bml.Holder).BML }

func checkName(name string) error {
	if name == "" || len(name) > wire.MaxName {
		return core.Invalidf("a name has 1 to %d bytes, not %d", wire.MaxName, len(name))
	}
	return nil
}

// without removes an item from a list, in place.
func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}
