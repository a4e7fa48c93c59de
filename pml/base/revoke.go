package base

import (
	"iter"
	"slices"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/pml/base/match"
)

// Fail implements pml.Comm.
func (c *Comm) Fail(err error) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	c.fail(err)
}

func (c *Comm) fail(err error) {
	if c.Err != nil {
		return
	}
	c.setErr(err)
	c.failReceives(err)
	for op := range c.unmatchedSends() {
		op.withdraw()
	}
	c.layer.protocol.SendAllQueued()
}

func (c *Comm) failReceives(err error) {
	if c.search != nil {
		c.search.Stop()
	}
	for op := range c.unmatchedReceives() {
		op.Cancel(err)
	}
	for m := range c.Unexpected.All() {
		m.Discard()
	}
}

// Free implements pml.Comm.
func (c *Comm) Free() {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	c.fail(core.ErrClosed)
	c.Freed = true
	c.setErr(core.ErrClosed)
	c.layer.forget(c)
}

// unmatchedReceives yields the receives and probes that wait for a message. The loop may finish them.
func (c *Comm) unmatchedReceives() iter.Seq[*Recv] {
	return func(yield func(*Recv) bool) {
		for _, queue := range [...]*match.Posted[*Recv]{&c.Offloaded, &c.Posted, &c.Probes} {
			for op := range queue.All() {
				if !yield(op) {
					return
				}
			}
		}
	}
}

// unmatchedSends yields the sends that can still be withdrawn. The loop may withdraw them.
func (c *Comm) unmatchedSends() iter.Seq[*Send] {
	return func(yield func(*Send) bool) {
		for op := range c.sends.all() {
			if op.Copy == nil && op.Phase != Moving && !yield(op) {
				return
			}
		}
	}
}

// Awaited implements pml.Comm.
func (c *Comm) Awaited() (ranks []int) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	for op := range c.unmatchedReceives() {
		if op.Source != core.AnySource {
			ranks = append(ranks, op.Source)
		}
	}
	for op := range c.unmatchedSends() {
		ranks = append(ranks, op.rank)
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

// Withdraw implements pml.Comm. Of the sends to one rank, it cancels only those that the rank has been told of.
func (c *Comm) Withdraw(rank, tag int) {
	c.Engine.Lock()
	defer c.Engine.Unlock()
	wanted := KeyOf(rank, tag)
	for op := range c.unmatchedReceives() {
		if wanted.Fits(op.node.Key) {
			op.Withdraw()
		}
	}
	for op := range c.unmatchedSends() {
		if wanted.Fits(KeyOf(op.rank, op.Status.Tag)) && (op.Phase == Announced || rank == core.AnySource) {
			op.withdraw()
		}
	}
	c.layer.protocol.SendAllQueued()
}
