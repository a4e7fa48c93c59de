// Package coll builds the collectives from sends and receives.
//
// Algorithms run on a [team], whose first error sticks and turns the rest into no-ops. None assumes
// that a caller's operation commutes. Each message's tag is a digest of the call that sent it, so members
// that disagree about a call find out instead of mixing their data; watch.go deals with those that
// would otherwise wait for each other in silence.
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
	Messages   pml.Comm // for calls that all members make, in one order
	Tagged     pml.Comm // for calls that only some make, which their tags tell apart
	Bridged    pml.Comm // for the leaders of two groups that are being introduced
	Notices    *notice.Line
	Rank, Size int
	Inter      bool                  // the members are two groups, which allows only some calls
	Blame      func(rank int)        // counts it among the failures
	Doubted    func() bool           // whether the others must not take this member's word for a failure; it may wait
	HostOf     func(rank int) string // empty where it is not known, but never for Rank
}

// A Comm is the collective side of one communicator.
type Comm struct {
	Config
	current  call
	everyone team   // in that call
	shape    *shape // nil until a call has needed it
	hosts    spread

	broken    context.Context // ends once any member is known to have left a call
	setBroken context.CancelFunc

	mu         sync.Mutex
	started    uint64 // calls so far; the one in progress has this number
	active     bool
	digest     uint64 // of the call in progress
	brokenFrom uint64 // the first call that cannot finish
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
	config.Notices.Open(c.hear)
	return c
}

// Inherit gives c what has been learnt about another Comm with the same members in the same order.
func (c *Comm) Inherit(from *Comm) { c.shape, c.hosts = from.shape, from.hosts }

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

// Free does so too, and forgets the contexts.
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

// A Kind is a sort of call.
type Kind uint8

// The kinds. The last few make windows and communicators, out of the others.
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
)

var kindNames = [...]string{
	"barrier", "bcast", "reduce", "allreduce", "reduce_scatter", "scan", "exscan", "gather", "gatherv", "scatter", "scatterv",
	"allgather", "allgatherv", "alltoall", "alltoallv", "new_window", "free_window", "dup", "split", "create_group", "create_inter", "merge",
	"spawn", "accept", "connect",
}

// String is the name of the operation in an error.
func (k Kind) String() string { return kindNames[k] }

// mix folds a value into a digest.
func mix(digest, value uint64) uint64 {
	digest = (digest ^ value) * 0x9e3779b97f4a7c15
	return digest ^ digest>>29
}

// digestOf sums up the arguments on which all members must agree.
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

// Refuses returns an error if this kind of call is one that no member can make. It has no effect.
func (c *Comm) Refuses(kind Kind) error {
	if c.Inter && kind != barrier && kind != Dup && kind != Merge {
		return c.describe(kind, core.ProcNull, errInter)
	}
	return nil
}

// begin starts a call, which the caller must end. With an error in invalid, this member leaves it
// at once. It returns false if there is nothing more to do but end it.
func (c *Comm) begin(ctx context.Context, kind Kind, arguments uint64, invalid error) (t *team, ok bool) {
	if c.Inter && c.Refuses(kind) != nil {
		return &team{call: &call{err: c.Refuses(kind)}}, false
	}
	c.mu.Lock()
	if c.active { // the other members cannot tell which of this one's calls are theirs any more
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
		t.err = c.describe(kind, core.ProcNull, cause)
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
	if c.used = 0; len(c.large) > 0 {
		c.releaseLarge()
	}
	err := c.err
	if comm := c.comm; comm != nil && c == &comm.current {
		c.ctx, c.err = nil, nil
		comm.mu.Lock()
		if comm.active = false; comm.cause != nil {
			comm.failIfReached()
		}
		comm.mu.Unlock()
	}
	return err
}

// describe wraps err, which concerns a rank or ProcNull, for the caller.
func (c *Comm) describe(kind Kind, rank int, err error) error {
	e := &core.OpError{Op: kind.String(), Rank: rank, Tag: core.AnyTag, Err: err}
	if word, ok := errors.AsType[*departure](err); ok {
		e.Rank, e.Err = word.rank, word.error
	}
	if e.Rank != core.ProcNull {
		e.Host = c.HostOf(e.Rank)
	}
	return e
}
