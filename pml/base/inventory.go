package base

import (
	"iter"

	"github.com/volley/volley/internal/sys"
)

// An inventory lets a layer answer questions about all its communicators without going through them.
type inventory struct {
	buffers         sys.Buffers
	unexpectedBytes int              // the payload of the messages that are kept
	freed           map[uint64]*Comm // those that have left Comms, and still have sends
}

// unfinished has the operations of one communicator that wait elsewhere than in its queues.
type unfinished struct {
	sends  sendList
	moving int // its receives in Layer.moving
}

// A sendList keeps sends in the order in which they started.
type sendList struct{ oldest, newest *Send }

func (l *sendList) empty() bool { return l.oldest == nil }

// all lets the loop end the send that it was given.
func (l *sendList) all() iter.Seq[*Send] {
	return func(yield func(*Send) bool) {
		for op := l.oldest; op != nil; {
			next := op.newer
			if !yield(op) {
				return
			}
			op = next
		}
	}
}

// list adds a send to its communicator's.
func (op *Send) list() {
	l := &op.Comm.sends
	if l.empty() {
		l.oldest = op
	} else {
		l.newest.newer = op
	}
	op.older, l.newest = l.newest, op
	op.Comm.layer.buffers.Note(&op.Buf)
}

// unlist undoes list.
func (op *Send) unlist() {
	c := op.Comm
	if op.older == nil {
		c.sends.oldest = op.newer
	} else {
		op.older.newer = op.newer
	}
	if op.newer == nil {
		c.sends.newest = op.older
	} else {
		op.newer.older = op.older
	}
	op.older, op.newer = nil, nil
	if c.Freed && c.sends.empty() {
		delete(c.layer.freed, c.Context)
	}
}

// forget takes a communicator that has been freed out of Comms and byJob.
func (l *Layer) forget(c *Comm) {
	delete(l.Comms, c.Context)
	l.byJob.Remove(c.Group, c)
	if c.sends.empty() {
		return
	}
	if l.freed == nil {
		l.freed = map[uint64]*Comm{}
	}
	l.freed[c.Context] = c
}
