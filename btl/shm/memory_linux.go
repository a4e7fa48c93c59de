package shm

import (
	"fmt"
	"math/bits"
	"sync/atomic"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/sys"
)

// This file lays out what processes share. Words that different cores write lie 128 bytes apart,
// because processors fetch cache lines in pairs.
//
// A pair's segment:
//
//	| the dialer's side | the acceptor's side | ... | ring to the dialer | ring to the acceptor | two bounce buffers |
//	0                                               controlSize
//
// What a foreign link uses of that is part of the service protocol.

const (
	controlSize  = 4096
	doorbellBits = 64
	getSlots     = 8
)

// A side holds what concerns one process of a pair, and the ring that it reads.
type side struct {
	btl.RingFlags
	bit atomic.Uint32 // of this process's doorbell, for this link
	_   [116]byte

	tail     atomic.Uint64
	wantRoom atomic.Uint32 // the peer found the ring full; this process clears it, and notifies
	_        [116]byte

	delivered atomic.Uint64 // on a foreign link, the frames that its sink has been given
	_         [120]byte

	gets [getSlots]struct {
		claims atomic.Uint64
		_      [120]byte
	}
}

// The values of a side's Stopped.
const (
	stateOpen = iota
	stateShutDown
	stateAborted
)

type segment []byte

// Smaller rings are there to save memory, and so come without bounce buffers.
const minRingForBounce = 4 * ring.BounceSize

func segmentSize(ringSize int) int {
	if ringSize < minRingForBounce {
		return controlSize + 2*ringSize
	}
	return controlSize + 2*(ringSize+ring.BounceSize)
}

// ringSizeIn undoes segmentSize.
func ringSizeIn(segmentSize int) int { return 1 << bits.Len(uint(segmentSize-controlSize)) / 4 }

func (s segment) ringSize() int { return ringSizeIn(len(s)) }

func (s segment) bounceBuffers() []byte { return s[controlSize+2*s.ringSize():] }

// half returns the side and the inbound ring of the dialer or of the acceptor.
func (s segment) half(dialer bool) (*side, []byte) {
	sides, rings := sys.At[[2]side](s), s[controlSize:]
	if dialer {
		return &sides[0], rings[:s.ringSize()]
	}
	return &sides[1], rings[s.ringSize():][:s.ringSize()]
}

func newSegment(ringSize int) (segment, int, error) { return create(segmentSize(ringSize)) }

func openSegment(fd int) (segment, error) {
	fits := func(size int) bool { return validRingSize(ringSizeIn(size)) && size == segmentSize(ringSizeIn(size)) }
	return open(fd, fits, populatesRings)
}

// A doorbell is the one word that a process polls for all its idle links. Every peer maps it. Peers only set bits, so
// none can block another.
type doorbell struct {
	pending atomic.Uint64
	asleep  atomic.Uint32 // its process waits on its sockets, so a peer must also send a wake-up byte
}

func newDoorbell() (*doorbell, int, error) {
	memory, fd, err := create(doorbellSize)
	if err != nil {
		return nil, -1, err
	}
	return sys.At[doorbell](memory), fd, nil
}

func openDoorbell(fd int) (*doorbell, error) {
	memory, err := open(fd, func(size int) bool { return size == doorbellSize }, populatesRings)
	if err != nil {
		return nil, err
	}
	return sys.At[doorbell](memory), nil
}

func (b *doorbell) unmap() { sys.Unmap(b.bytes()) }

// create makes memory to share with a peer.
func create(size int) (memory []byte, fd int, err error) {
	fd, err = sys.NewSparseFile("volley", size)
	if err != nil {
		return nil, -1, fmt.Errorf("reserving %d bytes of shared memory: %w", size, err)
	}
	memory, err = sys.MapShared(fd, size, populatesRings(size))
	if err != nil {
		sys.Close(fd)
		return nil, -1, fmt.Errorf("mapping %d bytes of shared memory: %w", size, err)
	}
	return memory, fd, nil
}

// open maps memory that a peer made.
func open(fd int, sizeFits, populates func(size int) bool) ([]byte, error) {
	size, err := sys.SealedSize(fd)
	if err != nil {
		return nil, fmt.Errorf("the peer's shared memory: %w", err)
	}
	if !sizeFits(size) {
		return nil, fmt.Errorf("the peer's shared memory has the wrong size, %d bytes", size)
	}
	return sys.MapShared(fd, size, populates(size))
}

// populatesRings reports whether a segment gets all its pages at once, so that the first pass through a ring takes no page
// faults.
func populatesRings(size int) bool {
	return size >= segmentSize(minRingForBounce) && size <= maxPopulated
}

// mostIdleMemory bounds the pages that a job's rings get before they need them.
const mostIdleMemory = 64 << 20

// populateSmallRings gives them their pages now, if that would be little memory even with every pair of ranks connected. In a larger
// job, or among a server's clients, most rings carry little, so each gets its pages when it outgrows the first.
func (l *link) populateSmallRings() {
	switch ranks, size := l.transport.host.Peers, l.memory.ringSize(); {
	case size >= minRingForBounce:
	case !l.foreign && ranks <= mostIdleMemory/size/max(ranks, 1):
		sys.Populate(l.memory)
	default:
		l.Out.PopulateLater(sys.Populate)
	}
}
