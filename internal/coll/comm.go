// Package coll builds the collectives from sends and receives.
//
// Algorithms run on a [team]. After its first error, the team's sends and receives do nothing. No algorithm assumes
// that a caller's operation commutes. Each message's tag is a digest of the call that sent it, so members that disagree
// about a call get an error and do not mix their data. watchdog.go handles those that would deadlock.
package coll

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/notice"
	"github.com/volley/volley/pml"
)

// Config is what a Comm needs. It takes over the channels.
type Config struct {
	Messages        pml.Comm // for calls that all members make, in one order
	Tagged          pml.Comm // for calls that only some members make, told apart by their tags
	Bridged         pml.Comm // for the two leaders in CreateInter
	Notices         *notice.Channel
	Rank, Size      int
	Inter           bool                  // the members are two groups, which allows only some calls
	Blame           func(rank int)        // records that the rank has failed
	Failures        func() []int          // the ranks that are known to have failed, once the notices that have come are handled
	RecentlyStalled func() bool           // reports that this process's view of failures must not be passed on; it may block
	Host            core.HostID           // of this member
	HostName        func(rank int) string // for errors; empty where it is not known
}

// A Comm is the collective side of one communicator.
type Comm struct {
	Config
	current  call
	everyone team      // all members, in the current call
	topology *topology // nil until a call has needed it

	hostsKnown, oneHost bool

	broken    context.Context // ends once any member is known to have left a call
	setBroken context.CancelFunc

	mu         sync.Mutex
	started    uint64 // calls so far; the one in progress has this number
	active     bool
	digest     uint64 // of the call in progress
	brokenFrom uint64 // the number of the first call that cannot finish
	cause      error
	watchdog   watchdog
	freedBy    map[int]bool // the ranks that are known to have freed the communicator
}

const never = ^uint64(0)

// New returns the collective side of a communicator.
func New(config Config) *Comm {
	c := &Comm{Config: config, brokenFrom: never}
	c.current = call{comm: c, messages: config.Messages, wanted: core.AnyTag}
	c.everyone = team{call: &c.current, size: c.Size, me: c.Rank}
	c.broken, c.setBroken = context.WithCancel(context.Background())
	c.watchdog.timer = time.AfterFunc(time.Hour, c.watch)
	c.watchdog.timer.Stop()
	config.Notices.Open(c.handleNotice)
	return c
}

// Inherit copies the topology from another Comm that has the same members in the same order.
func (c *Comm) Inherit(from *Comm) {
	c.topology, c.hostsKnown, c.oneHost = from.topology, from.hostsKnown, from.oneHost
}

// NextCall returns the number that the next call will have, which is the same at all members.
func (c *Comm) NextCall() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.started + 1
}

// Revoke fails the call in progress and all later ones.
func (c *Comm) Revoke() {
	c.stop(core.ErrRevoked)
	for _, messages := range c.channels() {
		messages.Fail(core.ErrRevoked)
	}
}

// Free fails the call in progress and all later ones, and releases the contexts.
func (c *Comm) Free() {
	c.stop(core.ErrClosed)
	for _, messages := range c.channels() {
		messages.Free()
	}
	c.Notices.Close()
}

func (c *Comm) stop(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !errors.Is(c.cause, core.ErrClosed) {
		c.brokenFrom, c.cause = 0, cause
	}
	c.setBroken()
	c.watchdog.timer.Stop()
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
	allreduce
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

var (
	errOverlap = core.Invalidf("another collective is in progress on this communicator; use Dup to overlap them")
	errInter   = core.Invalidf("not possible on an intercommunicator")
)

// Refuses returns an error if the communicator does not support this kind of call. It changes nothing.
func (c *Comm) Refuses(kind Kind) error {
	if c.Inter && kind != barrier && kind != Dup && kind != Merge {
		return c.describe(kind, core.ProcNull, errInter)
	}
	return nil
}

// begin starts a call, which the caller must end. If invalid is not nil, this member abandons the call at once. If ok
// is false, the caller must skip the algorithm.
func (c *Comm) begin(ctx context.Context, kind Kind, arguments uint64, invalid error) (t *team, ok bool) {
	if c.Inter && c.Refuses(kind) != nil {
		return &team{call: &call{err: c.Refuses(kind)}}, false
	}
	c.mu.Lock()
	if c.active { // the other members could not tell this member's two calls apart
		c.mu.Unlock()
		c.Abandon()
		return &team{call: &call{err: c.describe(kind, core.ProcNull, errOverlap)}}, false
	}
	c.started++
	digest := mix(mix(c.started<<8, uint64(kind)), arguments)
	c.active, c.digest = true, digest
	var cause error
	if c.started >= c.brokenFrom {
		cause = c.cause
	} else if !c.watchdog.running {
		c.watchdog.start()
	}
	c.mu.Unlock()

	t = &c.everyone
	t.ctx, t.kind, t.tag = ctx, kind, int(digest>>41)
	switch {
	case invalid != nil:
		t.fail(invalid)
	case cause != nil:
		t.err = c.describe(kind, core.ProcNull, c.rootCause(cause))
	case ctx.Err() != nil:
		t.fail(ctx.Err())
	}
	return t, t.err == nil
}

// end finishes a call, and returns its error.
func (c *call) end() error {
	if len(c.pending) > 0 {
		c.wait()
	}
	c.used = 0
	if len(c.large) > 0 {
		c.releaseLarge()
	}
	err := c.err
	if comm := c.comm; comm != nil && c == &comm.current {
		c.ctx, c.err = nil, nil
		comm.mu.Lock()
		comm.active = false
		if comm.cause != nil {
			comm.failIfReached()
		}
		comm.mu.Unlock()
	}
	return err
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
