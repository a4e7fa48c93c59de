// Package self is the transport from a process to itself. The package is volley's own, and may change.
package self

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
)

const (
	eager     = 16 << 10
	maxQueued = 256 << 10
	keySize   = 8
	// chunkSize bounds one job, so that its goroutine soon polls again.
	chunkSize = 256 << 10
)

var (
	errAborted = errors.New("the link was aborted")
	errNoSuch  = errors.New("no such buffer is exposed")
)

// A transport is also its own one link.
type transport struct {
	host  btl.Host
	sink  btl.Sink
	due   bool // Poll has work
	armed bool

	queue   []byte // frames, each after its length
	exposed core.Slots[[]byte]
	gets    core.Queue[get]
	copying chunk

	ending bool
	ended  bool
	err    error
}

type get struct {
	dst      []byte
	exposure uint64
	done     btl.Completion
	offset   int // of the next chunk
}

// A chunk is the job that copies part of the first get. dst is nil while there is none.
type chunk struct {
	transport *transport
	dst, src  []byte
}

func (c *chunk) Run() { copy(c.dst, c.src) }

func (c *chunk) Finish() {
	c.dst, c.src = nil, nil
	c.transport.schedule()
}

// New returns a transport that has yet to be opened.
func New() btl.Transport { return &transport{} }

func (*transport) Info() btl.Info { return btl.Info{Name: "self", Exclusivity: btl.ExclusivitySelf} }

func (t *transport) Open(host btl.Host) ([]byte, error) {
	t.host = host
	return nil, nil
}

func (t *transport) Connect(_ context.Context, peer btl.Name, _ []byte) (err error) {
	if peer != t.host.Self {
		return errors.New("the peer is another process")
	}
	t.host.Do(func() {
		if t.sink == nil {
			t.sink, err = t.host.Attach(peer, t)
		}
	})
	return err
}

func (t *transport) Poll(bool) int {
	t.armed = false
	if !t.due {
		return 0
	}
	return t.work()
}

func (t *transport) work() (work int) {
	for rest := t.queue; len(rest) > 0; work++ {
		end := 4 + binary.LittleEndian.Uint32(rest)
		if err := t.sink.Deliver(rest[4:end:end]); err != nil {
			t.ending, t.err = true, err
			break
		}
		rest = rest[end:]
	}
	t.queue, t.due = t.queue[:0], false
	work += t.advanceGets()
	if t.ending && t.copying.dst == nil {
		t.ended, t.exposed = true, core.Slots[[]byte]{}
		t.sink.Ended(t.err)
		work++
	}
	return work
}

// advanceGets completes gets in order, until one has a chunk to copy.
func (t *transport) advanceGets() (work int) {
	for ; t.gets.Len() > 0 && t.copying.dst == nil; work++ {
		g := t.gets.At(0)
		src, exposed := t.exposed.Get(g.exposure)
		switch {
		case !exposed || len(src) < len(g.dst) || t.ending:
			t.gets.Pop().done.Complete(errNoSuch)
		case g.offset == len(g.dst):
			t.gets.Pop().done.Complete(nil)
		default:
			end := min(g.offset+chunkSize, len(g.dst))
			t.copying, g.offset = chunk{t, g.dst[g.offset:end], src[g.offset:end]}, end
			t.host.Offload(&t.copying)
		}
	}
	return work
}

func (t *transport) Arm() bool {
	t.armed = !t.due
	return t.armed
}

func (*transport) Close() error { return nil }

func (t *transport) schedule() {
	t.due = true
	if t.armed {
		t.host.Wake()
	}
}

func (*transport) Limits() btl.Limits {
	return btl.Limits{MaxFrame: eager + btl.MaxHeader, Eager: eager}
}

func (t *transport) Send(header, payload []byte) bool {
	if t.ending || len(t.queue) >= maxQueued {
		return false
	}
	t.queue = binary.LittleEndian.AppendUint32(t.queue, uint32(len(header)+len(payload)))
	t.queue = append(append(t.queue, header...), payload...)
	t.schedule()
	return true
}

func (t *transport) Shutdown() {
	if !t.ending {
		t.ending, t.queue = true, nil
		t.schedule()
	}
}

func (t *transport) Abort() {
	if !t.ended {
		t.ending, t.err = true, errAborted
		t.schedule()
	}
}

func (t *transport) Expose(key, buf []byte) []byte {
	if t.ending {
		return key
	}
	return binary.LittleEndian.AppendUint64(key, t.exposed.Add(buf))
}

func (t *transport) Conceal(key []byte) { t.exposed.Remove(binary.LittleEndian.Uint64(key)) }

func (t *transport) Get(dst, key []byte, done btl.Completion) bool {
	if t.ending || len(key) != keySize {
		return false
	}
	t.gets.Push(get{dst: dst, exposure: binary.LittleEndian.Uint64(key), done: done})
	t.schedule()
	return true
}
