package shm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/oob"
	"github.com/volley/volley/internal/sys"
)

// The kinds of record in a ring, besides frames.
const (
	offerRecord = ring.Frame + 1 + iota // see get_linux.go
	unmapRecord                         // see files_linux.go
)

const (
	// pipelineChunk lets the reader start on a long message while the writer is still copying.
	pipelineChunk = 32 << 10
	// alwaysEager is the longest message for which no single copy can beat the ring.
	alwaysEager   = 16 << 10
	framesPerPoll = 32
	bandwidth     = 80_000 // Mbit/s: what one core copies, roughly
)

var (
	errAborted  = errors.New("the link was aborted")
	errHungUp   = errors.New("the peer's socket closed without a goodbye")
	errShutDown = errors.New("the link has shut down")
)

// rings is an alias only so that the field and the method Rings have different names.
type rings = btl.Rings

type link struct {
	rings

	// Used on every poll.
	hasWork bool // there may be more to do than reading the ring
	busy    bool // the last poll found a frame
	active  bool
	foreign bool // see foreign_linux.go
	quiet   int  // sweeps since it last had work

	sink         btl.Sink
	reader       btl.RingSink // sink, if it is one
	mine, theirs *side
	blocked      bool // Send has refused a frame for want of room

	transport *transport
	memory    segment
	doorbell  *doorbell // the peer's, unless that is foreign
	bit       uint32
	socket    int
	peer      process
	dialed    bool
	limits    btl.Limits
	singleCopy
	files

	discarding bool  // it delivers nothing more
	hungUp     bool  // the peer will not touch the segment, or this process's memory, again
	err        error // for Ended

	peerDelivered uint64 // what a foreign peer had counted when the link ended
}

func (l *link) use(memory segment) {
	var in, out []byte
	l.memory = memory
	l.mine, in = memory.half(l.dialed)
	l.theirs, out = memory.half(!l.dialed)
	l.In, l.Out = ring.NewReader(in, &l.mine.tail, 0), ring.NewWriter(out, &l.theirs.tail, 0)
	l.populateSmallRings()
	l.Peer, l.Link, l.Longest = &l.theirs.RingFlags, l, l.transport.config.eager
	l.Bounce = ring.NewBounceBuffers(memory.bounceBuffers(), l.dialed)
	l.limits = btl.Limits{
		MaxFrame: min(ring.MaxRecord(len(in)), pipelineChunk+btl.MaxHeader), Eager: min(l.Longest, alwaysEager), Bandwidth: bandwidth,
	}
}

func (l *link) Rings() *btl.Rings { return &l.rings }

func (l *link) Limits() btl.Limits { return l.limits }

func (l *link) Send(header, payload []byte) bool {
	l.Reclaim()
	if !l.Writable() {
		return false
	}
	if !l.Out.Write(ring.Frame, header, payload) && !l.askForRoom(header, payload) {
		return false
	}
	l.Notify()
	return true
}

// askForRoom has the reader notify this process when it returns space, and tries once more in case
// it just has.
func (l *link) askForRoom(header, payload []byte) (written bool) {
	l.wantRoom()
	return l.Out.Write(ring.Frame, header, payload)
}

func (l *link) wantRoom() {
	l.blocked, l.hasWork = true, true
	if l.theirs.wantRoom.Load() == 0 {
		l.theirs.wantRoom.Swap(1)
	}
}

// RingDoorbell implements btl.RingLink. No wake-up is lost, since the peer sets asleep, fences, and then checks pending
// again.
func (l *link) RingDoorbell() {
	if l.theirs.Idle.Swap(0) == 0 {
		return
	}
	if !l.foreign {
		l.doorbell.pending.Or(1 << (l.theirs.bit.Load() % doorbellBits))
	}
	if l.foreign || l.doorbell.asleep.Load() != 0 {
		sendWakeByte(l.socket)
	}
}

// receive delivers up to limit records. It may stop sooner once it has delivered one, so only 0 says that none is left.
func (l *link) receive(limit int) (count int) {
	if l.reader != nil && !l.discarding {
		count = l.reader.DeliverBatch(&l.rings, limit)
	}
	if count > 0 {
		return count
	}
	for l.Completed = false; count < limit && !l.discarding && !l.Completed; count++ {
		var err error
		kind, record := ring.Frame, l.In.PeekLine(ring.Frame)
		if record == nil {
			kind, record, err = l.In.Peek()
		}
		switch {
		case kind == ring.Frame:
			if l.foreign {
				l.mine.delivered.Add(1)
			}
			err = l.sink.Deliver(record)
		case kind != 0 && l.foreign:
			err = ring.ErrCorrupt
		case kind == offerRecord:
			err = l.takeOffer(record)
		case kind == unmapRecord && l.copying: // the copy may be using the file
			return count
		case kind == unmapRecord:
			err = l.takeUnmap(record)
		case kind != 0:
			err = fmt.Errorf("a record of unknown kind %d", kind)
		case err == nil:
			return count
		}
		if err != nil {
			l.discarding = true
			l.stop(stateAborted, err)
			return count + 1
		}
		if l.In.Release() {
			l.ReturnedRoom()
		}
	}
	return count
}

func (l *link) ReturnedRoom() {
	if l.mine.wantRoom.Load() != 0 {
		l.mine.wantRoom.Swap(0)
		l.Notify()
	}
}

func (l *link) Shutdown() {
	if !l.Ending {
		l.discarding = true
		l.stop(stateShutDown, nil)
	}
}

func (l *link) Abort() {
	if l.memory != nil && l.err == nil {
		l.stop(stateAborted, errAborted)
	}
}

// stop tells the peer. The socket stays open for reading, to learn of the peer's death.
func (l *link) stop(state uint32, err error) {
	l.Reclaim()
	l.mine.Stopped.Swap(state)
	l.Ending, l.err = true, err
	l.hangUp()
	l.schedule()
}

// hangUp tells the peer that nothing will touch its memory again. So it does nothing until any copy has finished.
func (l *link) hangUp() {
	if l.Ending && !l.copying {
		_ = sys.CloseWrite(l.socket) // fails only if the peer is gone
	}
}

// end finishes a link that is ending. If the peer is in the middle of a write to this process, a later call does.
func (l *link) end() (work int) {
	for left, count := ring.MostRecords(l.memory.ringSize()), 1; left > 0 && count > 0; left -= count {
		count = l.receive(left)
		work += count
	}
	l.discarding = true
	if !l.abandonGets() {
		return work
	}
	if l.err == nil && l.mine.Stopped.Load() == stateOpen && l.theirs.Stopped.Load() != stateShutDown {
		l.err = errHungUp
		if l.foreign && l.theirs.Stopped.Load() == stateOpen {
			l.err = oob.Mark(errHungUp, btl.ErrGone)
		}
	}
	t := l.transport
	t.sockets.Forget(l.socket)
	delete(t.links, l.socket)
	t.byBit[l.bit] = slices.DeleteFunc(t.byBit[l.bit], func(other *link) bool { return other == l })
	l.active, t.stale, l.peerDelivered = false, true, l.theirs.delivered.Load()
	l.release()
	l.sink.Ended(l.err)
	return work + 1
}

func (l *link) release() {
	sys.Unmap(l.memory)
	if l.doorbell != nil {
		l.doorbell.unmap()
	}
	if l.socket >= 0 {
		sys.Close(l.socket)
	}
	l.memory, l.doorbell, l.mine, l.theirs = nil, nil, nil, nil
	l.Ending, l.In, l.Out, l.Peer, l.Bounce = true, ring.Reader{}, ring.Writer{}, nil, ring.BounceBuffers{}
	l.peer.close()
	l.singleCopy, l.peer, l.socket = singleCopy{}, process{fd: -1}, -1
	l.unmapFiles()
}
