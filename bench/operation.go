package bench

import (
	"context"

	"github.com/volley/volley"
)

const root = 0

// An element is what the reductions add up. Its sums are exact for any number of ranks.
type element = int32

const elementSize = 4

// An operation is one collective call, and the buffers that it needs.
type operation struct {
	title string
	call  func(ctx context.Context, m *member) error

	atRoot, elsewhere blocks
	personal          bool // each rank is sent a block of its own
	sums              bool // what arrives is a sum of elements
	shares            bool // each rank gets only its share of the sum
}

// blocks gives the lengths of a rank's buffers.
type blocks struct{ send, recv extent }

// An extent is a number of blocks, each of the size being measured.
type extent int

const (
	none extent = iota
	one
	perRank
)

func (e extent) count(ranks int) int { return [...]int{none: 0, one: 1, perRank: ranks}[e] }

func (o *operation) hasData() bool { return o.atRoot != blocks{} }

var (
	barrier = operation{
		title: "Barrier",
		call:  func(ctx context.Context, m *member) error { return m.comm.Barrier(ctx) },
	}
	bcast = operation{
		title: "Broadcast", atRoot: blocks{one, none}, elsewhere: blocks{none, one},
		call: func(ctx context.Context, m *member) error {
			return volley.Bcast(ctx, m.comm, root, m.broadcast())
		},
	}
	gather = operation{
		title: "Gather", atRoot: blocks{one, perRank}, elsewhere: blocks{one, none},
		call: func(ctx context.Context, m *member) error { return volley.Gather(ctx, m.comm, root, m.send, m.recv) },
	}
	scatter = operation{
		title: "Scatter", atRoot: blocks{perRank, one}, elsewhere: blocks{none, one}, personal: true,
		call: func(ctx context.Context, m *member) error { return volley.Scatter(ctx, m.comm, root, m.send, m.recv) },
	}
	allgather = operation{
		title: "Allgather", atRoot: blocks{one, perRank}, elsewhere: blocks{one, perRank},
		call: func(ctx context.Context, m *member) error { return volley.Allgather(ctx, m.comm, m.send, m.recv) },
	}
	alltoall = operation{
		title: "All-to-All Personalized Exchange", atRoot: blocks{perRank, perRank}, elsewhere: blocks{perRank, perRank},
		personal: true,
		call:     func(ctx context.Context, m *member) error { return volley.Alltoall(ctx, m.comm, m.send, m.recv) },
	}
	reduce = operation{
		title: "Reduce", atRoot: blocks{one, one}, elsewhere: blocks{one, none}, sums: true,
		call: func(ctx context.Context, m *member) error {
			return volley.Reduce(ctx, m.comm, root, m.terms, m.totals, volley.Sum)
		},
	}
	allreduce = operation{
		title: "Allreduce", atRoot: blocks{one, one}, elsewhere: blocks{one, one}, sums: true,
		call: func(ctx context.Context, m *member) error {
			return volley.Allreduce(ctx, m.comm, m.terms, m.totals, volley.Sum)
		},
	}
	reduceScatter = operation{
		title: "Reduce_scatter", atRoot: blocks{one, one}, elsewhere: blocks{one, one}, sums: true, shares: true,
		call: func(ctx context.Context, m *member) error {
			return volley.ReduceScatter(ctx, m.comm, m.terms, m.totals, m.counts, volley.Sum)
		},
	}
)

// These start the non-blocking forms.

func ibarrier(m *member) volley.Request   { return m.comm.Ibarrier() }
func ibcast(m *member) volley.Request     { return volley.Ibcast(m.comm, root, m.broadcast()) }
func iallgather(m *member) volley.Request { return volley.Iallgather(m.comm, m.send, m.recv) }
func ialltoall(m *member) volley.Request  { return volley.Ialltoall(m.comm, m.send, m.recv) }

func ireduce(m *member) volley.Request {
	return volley.Ireduce(m.comm, root, m.terms, m.totals, volley.Sum)
}

func iallreduce(m *member) volley.Request {
	return volley.Iallreduce(m.comm, m.terms, m.totals, volley.Sum)
}

func ireduceScatter(m *member) volley.Request {
	return volley.IreduceScatter(m.comm, m.terms, m.totals, m.counts, volley.Sum)
}

// broadcast returns this rank's one buffer of a broadcast.
func (m *member) broadcast() []byte {
	if m.comm.Rank() == root {
		return m.send
	}
	return m.recv
}
