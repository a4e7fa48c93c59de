package shm

import (
	"os"
	"sync/atomic"
	"syscall"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/sys/cacheline"
)

// A chunk is one copy between this process and its peer. It is made without the lock. Until it has finished, the link
// finishes no get, unmaps nothing and does not end.
type chunk struct {
	link    *link
	local   []byte
	mapped  []byte // the peer's bytes; or nil, and they are at address
	address uint64
	errno   syscall.Errno
}

// chunkOf cuts a chunk from a transfer between local and the peer's buffer, which may be mapped.
func (l *link) chunkOf(local, mapped []byte, remote location, start, size int) chunk {
	c := chunk{link: l, local: local[start:min(start+size, len(local))], address: remote.address + uint64(start)}
	if mapped != nil {
		c.mapped = mapped[start:]
	}
	return c
}

func (l *link) offload(job btl.Job) {
	l.copying = true
	l.transport.host.Offload(job)
}

func (c *chunk) finish() {
	c.local, c.mapped, c.link.copying = nil, nil, false
	c.link.hangUp()
	c.link.schedule()
}

// A chunkRead is the job that reads a chunk of one of the link's gets.
type chunkRead struct {
	chunk
	index int // of the get
	fence atomic.Uint32
}

func (c *chunkRead) Run() {
	if c.mapped == nil {
		c.errno = crossCopy(readPeer, c.link.peer.pid, c.local, c.address)
		return
	}
	cacheline.Copy(c.local, c.mapped)
	c.fence.Add(1) // orders the copy's loads before the check of the peer's state
}

func (c *chunkRead) Finish() {
	if l := c.link; c.errno != 0 {
		err := os.NewSyscallError("process_vm_readv", c.errno)
		l.canRead = !l.refused(err)
		l.failGet(c.index, err)
	}
	c.finish()
}

// A chunkWrite is the job that writes a chunk of one of the peer's gets.
type chunkWrite struct {
	chunk
	claims *atomic.Uint64
}

func (c *chunkWrite) Run() {
	if c.mapped == nil {
		c.errno = crossCopy(writePeer, c.link.peer.pid, c.local, c.address)
	} else {
		cacheline.Copy(c.mapped, c.local)
	}
	if c.errno == 0 {
		c.claims.Add(chunkWritten)
	} else {
		c.claims.Add(chunkReturned)
	}
	c.link.Notify()
}

func (c *chunkWrite) Finish() {
	if l := c.link; c.errno != 0 {
		l.canWrite = !l.refused(os.NewSyscallError("process_vm_writev", c.errno))
		l.offers = core.Queue[offer]{} // the reader does the rest
	}
	c.finish()
}
