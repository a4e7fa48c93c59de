// Package coll builds the collectives from sends and receives.
//
// Algorithms run on a [team]. After its first error, the team's sends and receives do nothing. No algorithm assumes
// that a caller's operation commutes, and none touches its buffers but through the team, so that a [schedule] can record it.
// Each message's tag is a digest of the call that sent it, so members that disagree about a call do not mix their data.
// watchdog.go gives them an error.
package coll

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/internal/sys/cacheline"
	"github.com/volley/volley/pml"
)

// Config is what a Comm needs. It takes over the channels.
type Config struct {
	Messages        pml.Comm // for calls that all members make, in one order
	Tagged          pml.Comm // for calls that only some members make, told apart by their tags
	Bridged         pml.Comm // for the two leaders in CreateInter
	Notices         *notice.Channel
	Pending         *Pending // the process's
	Rank, Size      int
	Inter           bool                  // the members are two groups, which allows only some calls
	Blame           func(rank int)        // records that the rank has failed
	Failures        func() []int          // the ranks that are known to have failed, once the notices that have come are handled
	RecentlyStalled func() bool           // reports that this process's view of failures must not be passed on; it may block
	Host            core.HostID           // of this member
	SharedMemory    bool                  // it sends through that to members on its host
	HostName        func(rank int) string // for errors; empty where it is not known
}

// A Comm is the collective side of one communicator.
type Comm struct {
	Config
	blocking  call
	topology  *topology    // nil until a call has needed it
	firstPeer atomic.Int32 // the rank of the last call's first send

	broken    context.Context // ends once any member is known to have left a call
	setBroken context.CancelFunc

	mu cacheline.Mutex
	order
	spare      []*schedule
	brokenFrom uint64 // the number of the first call that cannot finish
	cause      error
	watchdog   watchdog
	freedBy    map[int]bool // the ranks that are known to have freed the communicator
}

const never = ^uint64(0)

// New returns the collective side of a communicator.
func New(config Config) *Comm {
	c := &Comm{Config: config, brokenFrom: never}
	c.blocking.init(c)
	c.broken, c.setBroken = context.WithCancel(context.Background())
	c.watchdog.timer = time.AfterFunc(time.Hour, c.watch)
	c.watchdog.timer.Stop()
	config.Notices.Open(c.handleNotice)
	return c
}

// Inherit copies the topology from another Comm that has the same members in the same order.
func (c *Comm) Inherit(from *Comm) { c.topology = from.topology }

// Revoke fails the calls in progress and all later ones.
func (c *Comm) Revoke() {
	c.stop(core.ErrRevoked, func(messages pml.Comm) { messages.Fail(core.ErrRevoked) })
}

// Free fails the calls in progress and all later ones, and releases the contexts.
func (c *Comm) Free() {
	c.stop(core.ErrClosed, pml.Comm.Free)
	c.Notices.Close()
}

func (c *Comm) stop(cause error, end func(pml.Comm)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !errors.Is(c.cause, core.ErrClosed) {
		c.brokenFrom, c.cause = 0, cause
	}
	c.setBroken()
	c.watchdog.timer.Stop()
	for _, messages := range c.channels() {
		end(messages)
	}
	c.interruptBroken()
}

func (c *Comm) channels() [3]pml.Comm { return [...]pml.Comm{c.Messages, c.Tagged, c.Bridged} }

// Broken is closed once Failure is not nil.
func (c *Comm) Broken() <-chan struct{} { return c.broken.Done() }

// Failure returns why later calls cannot finish, or nil.
func (c *Comm) Failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cause
}

// A Kind says which collective a call is.
type Kind uint8

// The kinds. The exported ones create or free windows and communicators.
const (
	barrier Kind = iota
	bcast
	reduce
	allreduce // it and those before it choose their algorithms by the topology
	reduceScatter
	scan
	exscan
	gather
	gatherv
	scatter
	scatterv
	allgather
	allgatherv
	alltoall
	alltoallv
	NewWindow
	FreeWindow
	Dup
	Split
	CreateGroup
	CreateInter
	Merge
	Spawn
	Accept
	Connect
	Grid
)

var kindNames = [...]string{
	"barrier", "bcast", "reduce", "allreduce", "reduce_scatter", "scan", "exscan", "gather", "gatherv", "scatter", "scatterv",
	"allgather", "allgatherv", "alltoall", "alltoallv", "new_window", "free_window", "dup", "split", "create_group", "create_inter", "merge",
	"spawn", "accept", "connect", "grid",
}

// String is the name of the operation in an error.
func (k Kind) String() string { return kindNames[k] }

// mix folds a value into a digest.
func mix(digest, value uint64) uint64 {
	digest = (digest ^ value) * 0x9e3779b97f4a7c15
	return digest ^ digest>>29
}

// digestOf hashes the arguments on which all members must agree.
func digestOf(x, y int) uint64 { return mix(mix(1, uint64(x)), uint64(y)) }

func digestOfAll(values ...int) (digest uint64) {
	for _, v := range values {
		digest = mix(digest+1, uint64(v))
	}
	return digest
}

// describe wraps err, which concerns a rank or ProcNull, for the caller.
func (c *Comm) describe(kind Kind, rank int, err error) error {
	e := &core.OpError{Op: kind.String(), Rank: rank, Tag: core.AnyTag, Err: err}
	if broken, ok := errors.AsType[*brokenError](err); ok {
		e.Rank, e.Err = broken.rank, broken.error
	}
	if e.Rank != core.ProcNull {
		e.Host = c.HostName(e.Rank)
	}
	return e
}
