// Package modex is the module exchange: it tells a process who it is, and carries the small
// records through which the processes of a job find each other.
package modex

import (
	"context"
	"errors"
	"time"

	"github.com/volley/volley/internal/core"
)

// A Name identifies a process. It is the same type as volley.Name.
type Name = core.Name

// ErrNoRecord is what Get returns for a key that the rank did not publish.
var ErrNoRecord = errors.New("no such record")

// Every Modex takes keys and values up to these lengths.
const (
	MaxKey   = 32 // lower-case letters, digits and dots
	MaxValue = 700
)

// A Modex is one process's connection to whatever started its job. It is safe for concurrent use.
// Records hold the job's secret, so nobody outside the job may be able to read them.
type Modex interface {
	// Self names this process. Job is the same at every rank, and differs between jobs.
	Self() Name

	// Size returns the number of ranks.
	Size() int

	// Put publishes a record of this rank, which may be empty. All Puts come before the Fence.
	Put(ctx context.Context, key string, value []byte) error

	// Fence returns once every rank has called it. Each calls it once.
	Fence(ctx context.Context) error

	// Get reads a record after the Fence, even if its rank has closed. It never waits for one to
	// appear. A Get whose ctx ends does not disturb later calls.
	Get(ctx context.Context, rank int, key string) ([]byte, error)

	// Abort ends the whole job with a non-zero status, and does not return.
	Abort(code int, reason string)

	// Close says that this rank has finished in good order.
	Close() error
}

// Locality is implemented by a Modex that knows, before the Fence, where its ranks are. Without it
// they are taken to share one host, and TCP listens on loopback unless the parameter tcp_if is set.
type Locality interface {
	// Distributed reports whether any rank may be on another host.
	Distributed() bool
}

// Failures is implemented by a Modex whose launcher goes on when a rank fails, and says so.
type Failures interface {
	// AwaitFailures returns ranks that have failed, and waits until there is one that it has not returned
	// before. A rank that has closed is never among them. One call is made at a time, after the Fence.
	// An error says that no more will be known.
	AwaitFailures(ctx context.Context) (ranks []int, err error)
}

// Enforcer is implemented by a Modex whose launcher, when it is asked for fault tolerance, tells of
// every rank that dies through Failures, and can end one that the others have given up on.
type Enforcer interface {
	// ReportFailure asks for that. The process may be dead already, or in a job of another launcher.
	ReportFailure(ctx context.Context, failed Name, reason string) error
}

// Tolerant is implemented by a Modex that must prepare for a job that goes on when a rank fails.
type Tolerant interface {
	// ExpectFailures is called once, before the Fence, if the parameter ft is on.
	ExpectFailures()
}

// Timed is implemented by a Modex that waits for other processes, or whose launcher judges this one.
type Timed interface {
	// SetFailureTimeout is called once, before the Fence, with the parameter failure_timeout.
	SetFailureTimeout(timeout time.Duration)
}

// PeerObserver is implemented by a Modex that wants to know which ranks this one has seen go.
type PeerObserver interface {
	// PeerGone says that another rank of this job has closed or failed. It must not block.
	PeerGone(rank int)
}

// Leaver is implemented by a Modex that wants to know that its rank is going before any peer can tell.
// A launcher can then name the rank that went first, and not one that failed as a result.
type Leaver interface {
	// Leaving is called before the process cuts its links to its peers. It must not block.
	Leaving()
}

// Relay is implemented by a Modex that hears from every rank for as long as the job runs. It lets a rank that cannot
// dial another have that one dial back, and tells a rank that has left from one that is out of reach.
type Relay interface {
	// Listen is called once, before the Fence. hear gets one piece of news at a time, in the launcher's order. It
	// returns soon, and does not call the Modex.
	Listen(hear func(News))
	// Call has a rank hear text, of up to MaxValue bytes. If that rank has left, this one hears so instead. Call never
	// waits, and a call may be lost. It returns false once nothing more can be heard.
	Call(rank int, text string) bool
}

// News is what a Relay says of a rank.
type News struct {
	Rank  int
	Event Event
	Text  string // of a call
}

// An Event is a kind of News.
type Event uint8

// The events.
const (
	Called Event = iota // the rank has made a Call to this one
	Closed              // it has called Close
	Failed              // it has ended without that, or the launcher has given it up
)

// Arbiter is implemented by a Modex whose launcher lets only its own side of a partition go on.
type Arbiter interface {
	// Confirm returns nil once the launcher has heard from this rank, after all that the rank has reported, and has
	// not given it up. A rank that is cut off waits here until it is ended.
	Confirm(ctx context.Context) error
}
