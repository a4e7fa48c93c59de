package volley

import (
	"context"
	"sync/atomic"

	"github.com/volley/volley/internal/coll"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/ft"
	"github.com/volley/volley/pml"
)

// These are far from -1 so that rank-1 at rank 0 is [ErrInvalid], not a wildcard.
const (
	// AnySource receives from every member. It fails with [ErrProcFailed] from a member's failure
	// until [Comm.AckFailed], and with [ErrPeerClosed] only when no possible sender is left. The caller's
	// own rank counts as one if it is the only member, or has ever sent to itself on the Comm.
	AnySource = core.AnySource
	// AnyTag receives whatever the tag.
	AnyTag = core.AnyTag
	// ProcNull is a rank with which operations complete at once.
	ProcNull = core.ProcNull
)

// MaxTag is the largest tag. The smallest is 0.
const MaxTag = core.MaxTag

// Status describes a message. After [ErrTruncated], Len is the length that was sent.
//
//	type Status struct{ Source, Tag, Len int }
type Status = core.Status

// A Name identifies a process across jobs.
//
//	type Name struct {
//		Job  uint64
//		Rank int
//	}
type Name = core.Name

// nullStatus is the result of receiving from ProcNull.
var nullStatus = Status{Source: ProcNull, Tag: AnyTag}

// A Comm is a communicator: an ordered set of processes, whose messages match only each other's.
type Comm struct {
	process     *Process
	id          commID
	messages    pml.Comm
	collectives *coll.Comm
	recovery    *ft.Comm
	rank        int
	peerCount   int // the size of peers, which is too large to copy for every message

	local, remote Group
	peers         core.Group // whom point-to-point ranks name: remote if there is one, else local
	everyone      Group      // both

	attributes   attributes
	acknowledged acknowledged
	windows      windows
	release      func() // of the members in other jobs; nil if there are none
	freed        atomic.Bool
}

// newComm needs an id that is the same at all members. remote is empty but in an intercommunicator.
func (p *Process) newComm(id commID, local, remote Group) *Comm {
	c := &Comm{process: p, id: id, local: local, remote: remote, peers: local.members, everyone: span(local, remote)}
	if c.IsInter() {
		c.peers = remote.members
	}
	c.peerCount = c.peers.Size()
	self, everyone := p.directory.Self(), c.everyone.members
	c.rank, _ = local.Rank(self)
	c.messages = p.layer.NewComm(id.context(userContext), c.peers, c.rank)
	rank, _ := everyone.Rank(self)
	c.collectives = coll.New(coll.Config{
		Messages: p.layer.NewComm(id.context(orderedContext), everyone, rank),
		Tagged:   p.layer.NewComm(id.context(taggedContext), everyone, rank),
		Bridged:  p.layer.NewComm(id.context(bridgedContext), everyone, rank),
		Notices:  p.notices.Channel(id.context(orderedContext), everyone),
		Pending:  p.pending,
		Rank:     rank, Size: everyone.Size(), Inter: c.IsInter(),
		Blame: func(rank int) { p.layer.Blame(everyone.Name(rank)) },
		Failures: func() []int {
			p.notices.Flush()
			return p.layer.Failures(everyone)
		},
		RecentlyStalled: p.failures.RecentlyStalled,
		Host:            p.directory.OwnHost().ID,
		SharedMemory:    p.links.SharesMemory(),
		HostName:        func(rank int) string { return p.directory.KnownHost(everyone.Name(rank)) },
	})
	c.recovery = p.failures.NewComm(p.notices.Channel(id.context(userContext), everyone), rank, func() {
		c.messages.Fail(ErrRevoked)
		c.collectives.Revoke()
		c.windows.revoke()
	})
	if !everyone.Within(self.Job) {
		c.release = p.others.Hold(everyone)
		c.recovery.Watch(p.notices.Channel(id.context(taggedContext), everyone))
	}
	return c
}

// Rank returns this process's position in c, or in the local group of an intercommunicator.
func (c *Comm) Rank() int { return c.rank }

// Size returns the number of members, or of local ones in an intercommunicator.
func (c *Comm) Size() int { return c.local.Size() }

// Peer describes a rank.
type Peer struct {
	Name       Name
	Host       string   // its host's name, which need not be unique
	HostID     uint64   // the same for ranks that can share memory, as [Comm.SplitShared] groups them
	Transports []string // "self", "shm", "tcp", ...; empty until first contact
	Encrypted  bool     // the messages to and from it are, as the parameter encrypt says; false until first contact
	Devices    []string // the RDMA ports at this end that carry them now, such as "mlx5_0:1"
	Fallback   string   // why a slower transport carries them than the best that both ranks could have; empty if none does
}

// Peer describes a rank without connecting to it.
func (c *Comm) Peer(rank int) (Peer, error) {
	if !c.has(rank) {
		return Peer{}, c.badRank("peer", rank, AnyTag)
	}
	name := c.peers.Name(rank)
	host, err := c.process.directory.Host(context.Background(), name)
	if err != nil {
		return Peer{}, &OpError{Op: "peer", Rank: rank, Tag: AnyTag, Err: err}
	}
	contact := c.process.layer.Contact(name)
	return Peer{
		Name: name, Host: host.Name, HostID: uint64(host.ID),
		Transports: contact.Transports, Encrypted: contact.Encrypted, Devices: contact.Devices, Fallback: contact.Fallback,
	}, nil
}

func (c *Comm) has(rank int) bool { return uint(rank) < uint(c.peerCount) }

// sendable and receivable are the quick checks. After false, check says what is wrong; if nothing
// is, the rank is ProcNull.

func (c *Comm) sendable(dst, tag int) bool { return c.has(dst) && uint(tag) <= MaxTag }

func (c *Comm) receivable(src, tag int) bool {
	return (c.has(src) || src == AnySource) && (uint(tag) <= MaxTag || tag == AnyTag)
}

func (c *Comm) checkSend(dst, tag int) error { return c.check("send", dst, tag, false) }

func (c *Comm) check(op string, rank, tag int, wildcards bool) error {
	var err error
	switch {
	case !wildcards && rank == AnySource:
		err = core.Invalidf("the rank AnySource is only for receives")
	case !wildcards && tag == AnyTag:
		err = core.Invalidf("the tag AnyTag is only for receives")
	case !c.has(rank) && rank != AnySource && rank != ProcNull:
		return c.badRank(op, rank, tag)
	case tag != AnyTag:
		err = checkTag(tag)
	}
	if err == nil {
		return nil
	}
	return &OpError{Op: op, Rank: rank, Tag: tag, Err: err}
}

func (c *Comm) badRank(op string, rank, tag int) error {
	return &OpError{Op: op, Rank: rank, Tag: tag, Err: core.Invalidf("rank %d is not from 0 to %d", rank, c.peers.Size()-1)}
}

func checkTag(tag int) error {
	if uint(tag) > MaxTag {
		return core.Invalidf("tag %d is not from 0 to %d", tag, MaxTag)
	}
	return nil
}
