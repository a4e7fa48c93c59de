package shm

import (
	"fmt"
	"math/bits"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
)

// This file lays out what processes share. Words that different cores write lie 128 bytes apart,
// because processors fetch cache lines in pairs.
//
// A pair's segment:
//
//	| the dialer's side | the acceptor's side | ... | ring to the dialer | ring to the acceptor | two trays |
//	0                                               controlSize

const (
	controlSize = 4096
	bellBits    = 64
	getSlots    = 8
)

// A side holds what concerns one process of a pair, and the ring that it reads.
type side struct {
	btl.RingFlags
	bit atomic.Uint32 // of this process's bell, for this link
	_   [116]byte

	tail     atomic.Uint64
	wantRoom atomic.Uint32 // the peer found the ring full; this process clears it, and notifies
	_        [116]byte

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

var _ [controlSize - 2*unsafe.Sizeof(side{})]byte

type segment []byte

// Smaller rings are there to save memory, and so come without trays.
const leastRingWithTrays = 4 * ring.BounceSize

func segmentSize(ringSize int) int {
	if ringSize < leastRingWithTrays {
		return controlSize + 2*ringSize
	}
	return controlSize + 2*(ringSize+ring.BounceSize)
}

// ringSizeIn undoes segmentSize.
func ringSizeIn(segmentSize int) int { return 1 << bits.Len(uint(segmentSize-controlSize)) / 4 }

func (s segment) ringSize() int { return ringSizeIn(len(s)) }

func (s segment) trays() []byte { return s[controlSize+2*s.ringSize():] }

// half returns the side and the inbound ring of the dialer or of the acceptor.
func (s segment) half(dialer bool) (*side, []byte) {
	sides, rings := (*[2]side)(unsafe.Pointer(&s[0])), s[controlSize:]
	if dialer {
		return &sides[0], rings[:s.ringSize()]
	}
	return &sides[1], rings[s.ringSize():][:s.ringSize()]
}

func newSegment(ringSize int) (segment, int, error) { return create(segmentSize(ringSize)) }

func openSegment(fd int) (segment, error) {
	return open(fd, func(size int) bool { return validRingSize(ringSizeIn(size)) && size == segmentSize(ringSizeIn(size)) })
}

// A bell is the one word that a process polls for all its cold links. Every peer maps it. They
// only ever set bits, so none can leave it in a state that holds up another.
type bell struct {
	pending atomic.Uint64
	asleep  atomic.Uint32 // its process waits on its sockets, so a ring must send a byte too
}

const bellSize = int(unsafe.Sizeof(bell{}))

func newBell() (*bell, int, error) {
	memory, fd, err := create(bellSize)
	return (*bell)(unsafe.Pointer(unsafe.SliceData(memory))), fd, err
}

func openBell(fd int) (*bell, error) {
	memory, err := open(fd, func(size int) bool { return size == bellSize })
	return (*bell)(unsafe.Pointer(unsafe.SliceData(memory))), err
}

func (b *bell) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(b)), bellSize) }

func (b *bell) unmap() { unix.Munmap(b.bytes()) }

// create reserves the memory at once and fixes its size, so that no access can raise SIGBUS.
func create(size int) (memory []byte, fd int, err error) {
	if fd, err = unix.MemfdCreate("volley", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return nil, -1, os.NewSyscallError("memfd_create", err)
	}
	for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // a bare Errno
		err = unix.Fallocate(fd, 0, 0, int64(size))
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err == nil {
		memory, err = mapShared(fd, size)
	}
	if err != nil {
		closeFD(fd)
		return nil, -1, fmt.Errorf("reserving %d bytes of shared memory: %w", size, err)
	}
	return memory, fd, nil
}

// open maps memory that a peer made.
func open(fd int, sizeFits func(int) bool) ([]byte, error) {
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return nil, fmt.Errorf("the peer's shared memory is not sealed (seals %#x, error %v)", seals, err) //nolint:errorlint // it may be nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, os.NewSyscallError("fstat", err)
	}
	if !sizeFits(int(stat.Size)) {
		return nil, fmt.Errorf("the peer's shared memory has the wrong size, %d bytes", stat.Size)
	}
	return mapShared(fd, int(stat.Size))
}

// mapShared fills the page tables too, up to a size, so that a ring's first lap is as quick as the others.
func mapShared(fd, size int) ([]byte, error) {
	flags := unix.MAP_SHARED
	if size <= mostPopulated {
		flags |= unix.MAP_POPULATE
	}
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags)
	return memory, os.NewSyscallError("mmap", err)
}
