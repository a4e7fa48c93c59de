package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/internal/pattern"
)

// A member is one rank's part in a collective benchmark.
type member struct {
	*collective
	blocks blocks
	comm   *volley.Comm
	clock  func() time.Duration

	size          int
	send, recv    []byte
	terms, totals []element // send and recv, if the operation sums
	counts        []int     // every rank's share of a sum
	first         int       // the element at which this rank's share starts

	began  time.Duration // the clock at the start of the latest call
	work   time.Duration // how long a non-blocking call computes before it waits
	latest phases        // of the latest call that computed

	outcome
}

func (c *collective) newMember(j *job) *member {
	ranks := j.world.Size()
	m := &member{collective: c, blocks: c.elsewhere, comm: j.world, clock: j.clock}
	if j.world.Rank() == root {
		m.blocks = c.atRoot
	}
	largest := c.sizesFor(ranks).largest()
	m.send, m.recv = j.newBuffer(m.blocks.send.count(ranks)*largest), j.newBuffer(m.blocks.recv.count(ranks)*largest)
	return m
}

// prepare readies the member for a size.
func (m *member) prepare(size int, r rounds) {
	rank, ranks := m.comm.Rank(), m.comm.Size()
	m.size, m.send, m.recv = size, m.send[:m.blocks.send.count(ranks)*size], m.recv[:m.blocks.recv.count(ranks)*size]
	if m.sums {
		m.terms, m.totals = volley.Slice[element](m.send), volley.Slice[element](m.recv)
	}
	if m.shares {
		each, extra := len(m.terms)/ranks, len(m.terms)%ranks
		start := func(rank int) int { return rank*each + min(rank, extra) }
		m.counts = make([]int, ranks)
		for i := range m.counts {
			m.counts[i] = start(i+1) - start(i)
		}
		m.first, m.totals = start(rank), m.totals[:m.counts[rank]]
	}
	m.outcome = outcome{}
	if m.tail != nil {
		m.Samples = make([]time.Duration, 0, r.timed)
	}
}

// iterate times each call separately. An untimed barrier keeps one call from overlapping the next, and another keeps
// the filling of buffers out of the peers' times. It does not allocate.
func (m *member) iterate(ctx context.Context, r rounds) error {
	for i := range r.warmup + r.timed {
		if m.check {
			m.load(i)
			if err := m.comm.Barrier(ctx); err != nil {
				return err
			}
		}
		m.began = m.clock()
		if err := m.call(ctx, m); err != nil {
			return err
		}
		if took := m.clock() - m.began; i >= r.warmup {
			m.add(took, m.tail != nil)
			m.Phases.add(m.latest)
		}
		if m.hasData() || m.work > 0 {
			if err := m.comm.Barrier(ctx); err != nil {
				return err
			}
		}
		if m.check && m.Fault == "" {
			m.Fault = m.verify(i)
		}
	}
	return nil
}

// load fills the send buffers of an iteration, and makes every byte of its receive buffers wrong.
func (m *member) load(iteration int) {
	if m.sums {
		for i := range m.terms {
			m.terms[i] = m.factor(iteration, i) * element(m.comm.Rank()+1)
		}
		for i := range m.totals {
			m.totals[i] = ^m.total(iteration, i)
		}
		return
	}
	for i := range m.blocks.send.count(m.comm.Size()) {
		m.content(iteration, m.comm.Rank(), i).Fill(m.block(m.send, i))
	}
	for from := range m.blocks.recv.count(m.comm.Size()) {
		m.content(iteration, from, m.comm.Rank()).FillInverted(m.block(m.recv, from))
	}
}

// verify describes the first wrong data, if there is any.
func (m *member) verify(iteration int) string {
	rank := m.comm.Rank()
	if m.sums {
		for i, got := range m.totals {
			if got != m.total(iteration, i) {
				return fmt.Sprintf("rank %d got a wrong sum: size %d, iteration %d, element %d", rank, m.size, iteration, m.first+i)
			}
		}
		return ""
	}
	for from := range m.blocks.recv.count(m.comm.Size()) { // a single block comes from the root
		if offset := m.content(iteration, from, rank).Mismatch(m.block(m.recv, from)); offset >= 0 {
			return fmt.Sprintf("rank %d got wrong data from rank %d: size %d, iteration %d, byte %d",
				rank, from, m.size, iteration, offset)
		}
	}
	return ""
}

func (m *member) block(buf []byte, i int) []byte { return buf[i*m.size:][:m.size] }

// content is what one rank sends to another in an iteration.
func (m *member) content(iteration, from, to int) pattern.Pattern {
	if m.personal {
		return pattern.Of(from, m.size, iteration*m.comm.Size()+to)
	}
	return pattern.Of(from, m.size, iteration)
}

// factor returns element i of rank 0's operand. Rank r's is r+1 times that. It is odd, so that the ranks' terms are all
// different and none is zero.
func (m *member) factor(iteration, i int) element {
	return element(pattern.Of(root, m.size, iteration).Word(i)>>32) | 1
}

// total is what element i of this rank's result should be.
func (m *member) total(iteration, i int) element {
	ranks := m.comm.Size()
	return m.factor(iteration, m.first+i) * element(ranks*(ranks+1)/2)
}
