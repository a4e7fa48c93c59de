// Package btl defines a byte-transfer layer: a transport that carries frames between two
// processes. A transport knows peers and bytes, never ranks, tags or communicators. Package
// btltest checks an implementation against the contract written here, and examples/unixbtl in the
// repository is a small one in a module of its own.
//
// # The lock
//
// Each process has one lock around its message path. The library holds it whenever it calls Poll,
// Arm or a method of a [Link], so those need no lock of their own, and must never block. A
// transport's own goroutines take the lock with [Host.Do]. It hands a long copy to [Host.Offload],
// so that other goroutines can have the lock meanwhile.
//
// A transport calls a [Sink] or a [Completion] only from Poll. They never call back into it,
// except to Conceal.
package btl

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/volley/volley/internal/core"
)

// A Name identifies a process. It is the same type as volley.Name.
//
//	type Name struct {
//		Job  uint64
//		Rank int
//	}
type Name = core.Name

// An error from Open or Connect may wrap these, which tell the library what to do next.
var (
	// ErrInapplicable says that the transport is not meant for this host, or for this peer. The library passes over it
	// without a warning, and does not try it again.
	ErrInapplicable = errors.New("not applicable")
	// ErrPassing says that the fault may soon be over, like an outage. The library then waits for up to Host.Timeout, and
	// does not settle for a slower transport. Running out of descriptors counts as such by itself.
	ErrPassing = errors.New("not reachable just now")
	// ErrGone says that nothing listens where the peer did. With ErrPassing it says that a firewall could be the cause.
	ErrGone = errors.New("nothing listens there")
)

// MaxRecord is the longest record that Open may return.
const MaxRecord = 700

// A Transport is one process's use of one kind of network.
type Transport interface {
	// Info describes the transport. It may be called before Open.
	Info() Info

	// Open starts listening, and returns the record that peers need in order to connect. An
	// error says why the transport is unavailable; it leaves nothing to close.
	Open(host Host) (record []byte, err error)

	// Connect makes links to the peer that published record, and returns nil once this process
	// has attached them. The peer attaches them too. If the peer has connected already, or does
	// so at the same time, both end up with the same one set of links. Connect is called without
	// the lock, at most once at a time for a peer, and returns soon after ctx ends.
	//
	// Connect is one attempt. The library repeats it for Host.Timeout, and has the peer try from its end too.
	// So it should give up on a silent network after a second or so, but wait for a peer that is only stopped.
	Connect(ctx context.Context, peer Name, record []byte) error

	// Poll does a bounded amount of work for each link, and returns how much it did. Frames that
	// it finds go to the sinks. To stay cheap it may overlook quiet links and skip system calls,
	// except when sweep is set.
	Poll(sweep bool) (work int)

	// Arm prepares for sleep, or returns false if Poll has work now. After true and until the
	// next Poll, whatever gives a sweeping Poll work makes the transport call [Host.Wake] or makes
	// its [Descriptor] readable. So does room on a link that refused a frame. Links may still be
	// used in that time.
	Arm() bool

	// Close stops listening and waits for the transport's goroutines. It is called without the
	// lock, after every link has ended and every Connect has returned.
	Close() error
}

// Descriptor is implemented by a Transport that is woken through a file descriptor.
type Descriptor interface {
	// Descriptor stays the same from Open to Close. The library waits for it to be readable,
	// and never reads it.
	Descriptor() int
}

// Widener is implemented by a Transport that listens only locally unless [Host.Distributed] is set.
type Widener interface {
	// Widen starts listening as if it had been, and returns a record that replaces the one from Open,
	// which stays good. It is called at most once, without the lock.
	Widen() (record []byte, err error)
}

// Forgetter is implemented by a Transport that remembers whom it has been connected to.
type Forgetter interface {
	// Forget lets a peer, whose links have all ended, connect afresh. Both processes call it first,
	// with the lock held.
	Forget(peer Name)
}

// Info describes a transport.
type Info struct {
	// Name is the word for it in the parameter "btl": lower-case letters and digits, at most 16.
	Name string
	// Exclusivity ranks it. Of the transports that reach a peer, only the highest are used.
	Exclusivity int
}

// The exclusivities of the built-in transports.
const (
	ExclusivitySelf = 1 << 20
	ExclusivityShm  = 1 << 16
	ExclusivityRDMA = 1 << 10
	ExclusivityTCP  = 100
)

// A Job is work that needs no lock, and takes microseconds or more.
//
//	type Job interface {
//		Run()    // may be called without the lock
//		Finish() // follows with the lock held, outside Poll
//	}
type Job = core.Job

// Host is what the library gives a transport.
type Host struct {
	Self   Name
	Peers  int // how many processes the job has, as a guide to sizing buffers
	Logger *slog.Logger

	// Distributed says that peers may be on other hosts. If not, a transport listens only locally.
	Distributed bool

	// Timeout is how long to wait for a network that may have lost the peer.
	Timeout time.Duration
	// Heartbeats says that the parameter ft is on. Connect must then give up on a stopped peer too, after Timeout.
	Heartbeats bool

	// Secret returns the key that members of a job prove to each other. Between two jobs, both ends
	// use the key of the one that was called. It waits until the job has formed, so Open must not call it.
	Secret func(ctx context.Context, job uint64) ([]byte, error)

	// Do calls f with the lock held, and sees that a sweeping Poll follows.
	Do func(f func())

	// Wake sees that a sweeping Poll follows. It may be called with or without the lock.
	Wake func()

	// Offload has a job done once the Poll that calls it has returned. Other calls, Poll among them, may come before
	// its Finish. A link does not end while it has a job.
	Offload func(Job)

	// Attach hands over a new link, inside Do, and returns where its frames go. After an error,
	// the transport lets go of the link in such a way that the peer sees no failure: for the
	// peer, either Connect fails or the link ends in order. The exception is ErrGone, here or as the
	// cause of Connect's context: this process has crashed, or holds the peer to have failed, so no goodbye is said.
	Attach func(peer Name, link Link) (Sink, error)
}
