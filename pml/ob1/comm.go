package ob1

import (
	"errors"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/pml/base/match"
)

const pageSize = 64

// A Comm is one communicator's matching state. Its callers have checked ranks and tags.
type Comm struct {
	layer   *Layer
	context uint64
	group   core.Group
	self    int // this process's rank in group, or -1
	rank    int // as its receivers see it
	sent    *request.Sent
	pages   []*[pageSize]*peer // by rank, filled on first use

	err   error // of every operation, after Fail
	freed bool

	posted, probes match.Posted[*recvOp]
	unexpected     match.Unexpected[*message]
	onUnexpected   func(core.Status) // nil unless somebody observes

	// What a receive from any source needs to know; see senders.go.
	failed       *peer // the first member among the failures that are not acknowledged
	acknowledged int
	witness      *peer
	search       *time.Timer
	searched     int
	searching    bool
	probedAny    bool // Iprobe may be waiting for one, though nothing is posted
	sentToSelf   bool
}

// NewComm returns the communicator with the given context id, which no other may ever have had.
// Ranks name members of group, to whom this process is rank.
func (l *Layer) NewComm(context uint64, group core.Group, rank int) *Comm {
	self, member := group.Rank(l.directory.Self())
	if !member {
		self = -1
	}
	c := &Comm{
		layer: l, context: context, group: group, self: self, rank: rank, sent: request.NewSent(rank),
		pages: make([]*[pageSize]*peer, (group.Size()+pageSize-1)/pageSize),
	}
	l.engine.Lock()
	defer l.engine.Unlock()
	l.comms[context] = c
	c.findFailure()
	if e := l.early[context]; e != nil {
		c.adopt(e)
	}
	return c
}

func (c *Comm) adopt(e *expectation) {
	var strays []*message // which go when the expectation ends
	for _, m := range e.messages {
		if source, member := c.group.Rank(m.from.peer.Name); member {
			m.comm, m.node.Key.Source = c, int32(source)
			c.unexpected.Add(&m.node)
		} else {
			strays = append(strays, m)
		}
	}
	e.messages = strays
}

// known returns nil for a rank that the communicator has not dealt with.
func (c *Comm) known(rank int) *peer {
	if page := c.pages[uint(rank)/pageSize]; page != nil {
		return page[uint(rank)%pageSize]
	}
	return nil
}

func (c *Comm) peer(rank int) *peer {
	if p := c.known(rank); p != nil {
		return p
	}
	return c.addPeer(rank)
}

func (c *Comm) addPeer(rank int) *peer {
	page := &c.pages[rank/pageSize]
	if *page == nil {
		*page = new([pageSize]*peer)
	}
	p := c.layer.peer(c.group.Name(rank))
	if rank == c.self {
		c.layer.bml.UseLoopback()
	}
	(*page)[rank%pageSize] = p
	return p
}

// describe wraps err for an operation with a rank, which may be AnySource.
func (c *Comm) describe(op string, rank, tag int, err error) error {
	e := &core.OpError{Op: op, Rank: rank, Tag: tag, Err: err}
	if rank == core.AnySource && c.failed != nil && errors.Is(err, core.ErrProcFailed) {
		e.Rank, _ = c.group.Rank(c.failed.Name)
	}
	if e.Rank >= 0 && errors.Is(err, core.ErrProcFailed) {
		c.peer(e.Rank).reported()
	}
	if e.Rank >= 0 {
		e.Host = c.layer.directory.KnownHost(c.group.Name(e.Rank))
	}
	return e
}

// keyOf turns AnySource and AnyTag, the only negative values left, into match.Any.
func keyOf(source, tag int) match.Key {
	return match.Key{Source: int32(max(source, match.Any)), Tag: int32(max(tag, match.Any))}
}
