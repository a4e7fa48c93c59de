package shm

import (
	"encoding/binary"
	"errors"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/ring"
	"github.com/volley/volley/internal/core"
)

// Single copy. The reader copies from the sender's memory with process_vm_readv, which needs no help from the sender.
// It also offers the sender part of the work. A sender that happens to be polling accepts, and writes with
// process_vm_writev, so that two cores copy.
//
// Where a buffer lies in a file that the other has mapped, a plain copy takes the place of the call. If
// only one of the two does, the process that can reach it that way does all the work.
//
//	key    | exposure: 8 | location: 12 |
//	offer  | exposure: 8 | location: 12 | length: 8 | chunk: 8 | serial: 4 |    the reader's location

const (
	keySize   = 8 + locationSize
	offerSize = 40

	// A poll copies one chunk, as a job.
	maxChunk = 256 << 10
	pageSize = 4096

	// A reader makes a plain copy of about this much before a sender can join in.
	headStart = 16 << 10

	// Waking a sender takes about as long as copying this much.
	minLengthToWake = 1 << 20

	// How many polls a reader waits for the sender before it copies by itself: if the sender has claimed nothing, and
	// if it is writing a chunk. These take a few microseconds, and some tens.
	idlePollLimit, busyPollLimit = 128, 4096
)

var le = binary.LittleEndian

type singleCopy struct {
	canRead, canWrite bool
	seenAlive         time.Time
	exposed           core.Slots[[]byte]

	gets    core.Queue[get]
	started int    // how many gets, from the front, have a slot
	serial  uint32 // of the get at the front

	offers core.Queue[offer]

	copying bool // one of these jobs has yet to finish
	reading chunkRead
	writing chunkWrite
}

// A get fills dst from a location in the peer.
type get struct {
	dst      []byte
	exposure uint64
	src      location
	chunk    int
	done     btl.Completion
	err      error

	delegated bool   // only the sender can make a plain copy
	seen      claims // when the sender last moved
	polls     int    // since then
	byPID     bool   // some of it was read with a system call
}

func (l *link) Expose(key, buf []byte) []byte {
	if l.Ending || !l.transport.config.singleCopy {
		return key
	}
	return l.locate(buf).append(le.AppendUint64(key, l.exposed.Add(buf)))
}

func (l *link) Conceal(key []byte) { l.exposed.Remove(le.Uint64(key)) }

func (l *link) Get(dst, key []byte, done btl.Completion) bool {
	if l.Ending || !l.transport.config.singleCopy || len(key) != keySize {
		return false
	}
	g := get{dst: dst, exposure: le.Uint64(key), src: parseLocation(key[8:]), done: done}
	if g.src.file == 0 && !l.canRead && !l.Shares(dst) {
		return false
	}
	l.gets.Push(g)
	l.startGets()
	l.schedule()
	return true
}

// RingCompetes implements btl.SlowGetter. The ring cannot beat a plain copy, or wait for a sender to wake.
func (l *link) RingCompetes(dst, key []byte) bool {
	return !l.Ending && len(key) == keySize && parseLocation(key[8:]).file == 0 && !l.Shares(dst) && l.doorbell.asleep.Load() == 0
}

// claimsOf returns the claims of the get at index i in the queue.
func (l *link) claimsOf(i int) *atomic.Uint64 {
	return &l.mine.gets[(l.serial+uint32(i))%getSlots].claims
}

func chunksOf(length, chunk int) int { return (length + chunk - 1) / chunk }

// chunkFor splits a message evenly between two cores. Each then keeps writing the same half of a
// buffer that is used again, and has it in its cache.
func chunkFor(length int) int {
	chunks := 2 * chunksOf(length, 2*maxChunk)
	return chunksOf(chunksOf(length, min(chunks, maxChunks-1)), pageSize) * pageSize
}

func (l *link) startGets() {
	for ; l.started < min(l.gets.Len(), getSlots); l.started++ {
		g, serial := l.gets.At(l.started), l.serial+uint32(l.started)
		g.chunk = chunkFor(len(g.dst))
		if g.src.file != 0 && len(g.dst) <= maxChunk {
			g.chunk += headStart / 2
		}
		l.claimsOf(l.started).Swap(uint64(newClaims(serial, chunksOf(len(g.dst), g.chunk))))
		if len(g.dst) < minLengthToWake && l.doorbell.asleep.Load() != 0 {
			continue
		}
		o := offer{exposure: g.exposure, dst: l.locate(g.dst), length: len(g.dst), chunk: g.chunk, serial: serial}
		if g.src.file != 0 && o.dst.file == 0 {
			continue
		}
		var record [offerSize]byte
		l.Reclaim()
		if l.Out.Write(offerRecord, o.append(record[:0]), nil) { // without room, the reader does it all
			g.delegated = g.src.file == 0 && o.dst.file != 0
			l.Notify()
		}
	}
}

// canCopy reports whether copySome would do anything.
func (l *link) canCopy() bool {
	for i := range l.started {
		if c := claims(l.claimsOf(i).Load()); c.free() || i == 0 && !c.busy() {
			return true
		}
	}
	return l.offers.Len() > 0
}

// copySome starts to copy one chunk, for this process's own gets if it can and else for the peer's.
func (l *link) copySome() (work int) {
	for i := 0; i < l.started && work == 0; i++ {
		if g := l.gets.At(i); g.delegated && g.leaveToSender(claims(l.claimsOf(i).Load())) {
			break // it takes the later ones in turn
		}
		work = l.readChunk(i)
	}
	if l.copying {
		return work
	}
	work += l.finishGets()
	if work == 0 {
		return l.serveOffers()
	}
	return work
}

// leaveToSender counts a poll, and reports whether to keep waiting for the sender. Once the sender has stalled, the
// reader does not wait for it again.
func (g *get) leaveToSender(c claims) bool {
	g.polls++
	if c != g.seen {
		g.seen, g.polls = c, 0
	}
	g.delegated = g.polls < idlePollLimit || c.busy() && g.polls < busyPollLimit
	return g.delegated
}

var errUnreachable = errors.New("the peer's buffer is out of reach")

// readChunk claims a chunk of the get at an index, and offloads its copy.
func (l *link) readChunk(index int) (work int) {
	g, word := l.gets.At(index), l.claimsOf(index)
	c := claims(word.Load())
	for c.free() && !word.CompareAndSwap(uint64(c), uint64(c.takeFront())) {
		c = claims(word.Load())
	}
	if !c.free() {
		return 0
	}
	start, mapped := c.front()*g.chunk, l.resolve(g.src, len(g.dst))
	if start >= len(g.dst) || mapped == nil && (g.src.file != 0 || !l.canRead) { // the peer may have damaged the word
		l.failGet(index, errUnreachable)
		return 1
	}
	g.byPID = mapped == nil
	l.reading.chunk, l.reading.index = l.chunkOf(g.dst, mapped, g.src, start, g.chunk), index
	l.offload(&l.reading)
	return 1
}

func (l *link) failGet(index int, err error) {
	l.gets.At(index).err = err
	closeClaims(l.claimsOf(index))
}

func closeClaims(word *atomic.Uint64) { word.Or(uint64(claims(0).closed())) }

// refused reports whether err means that the call will never work, and logs that once.
func (l *link) refused(err error) bool {
	if !errors.Is(err, syscall.EPERM) && !errors.Is(err, syscall.ENOSYS) && !errors.Is(err, syscall.EACCES) {
		return false
	}
	if t := l.transport; !t.loggedRefusal {
		t.loggedRefusal = true
		t.host.Logger.Debug("volley: the kernel refuses single copy, so long messages take two", "error", err)
	}
	return true
}

// peerLives reports whether the pid still names the peer. It caches a yes briefly. That is safe because the kernel hands
// out every other pid before it reuses one, which takes far longer.
func (l *link) peerLives() bool {
	if time.Since(l.seenAlive) < 500*time.Microsecond {
		return true
	}
	asked := time.Now()
	if !l.peer.lives(l.socket) {
		return false
	}
	l.seenAlive = asked
	return true
}

var errSourceGone = errors.New("the peer took its buffer back during the copy")

func (l *link) finishGets() (finished int) {
	for ; l.started > 0; finished++ {
		if c := claims(l.claimsOf(0).Load()); c.free() || c.busy() {
			break
		}
		g := l.popGet()
		if g.err == nil && (l.theirs.Stopped.Load() != stateOpen || g.byPID && !l.peerLives()) {
			g.err = errSourceGone
		}
		ring.Prefetch(l.claimsOf(l.started)) // the next get starts by storing there
		g.done.Complete(g.err)
	}
	l.startGets()
	return finished
}

func (l *link) popGet() get {
	l.started, l.serial = max(l.started-1, 0), l.serial+1
	return l.gets.Pop()
}

func (l *link) peerIsWriting() bool {
	for i := range l.started {
		if claims(l.claimsOf(i).Load()).busy() {
			return true
		}
	}
	return false
}

func (l *link) closeAllClaims() {
	for i := range l.started {
		closeClaims(l.claimsOf(i))
	}
}

// abandonGets fails every get, or returns false while the peer may still write to one's buffer.
func (l *link) abandonGets() bool {
	l.closeAllClaims()
	if !l.hungUp && l.peerIsWriting() {
		return false
	}
	for l.gets.Len() > 0 {
		l.popGet().done.Complete(errShutDown)
	}
	return true
}
