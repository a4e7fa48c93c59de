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
	gets    []get

	ending bool
	ended  bool
	err    error
}

type get struct {
	dst      []byte
	exposure uint64
	done     btl.Completion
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
	for _, g := range t.gets {
		if src, ok := t.exposed.Get(g.exposure); ok && len(src) >= len(g.dst) && !t.ending {
			copy(g.dst, src)
			g.done.Complete(nil)
		} else {
			g.done.Complete(errNoSuch)
		}
		work++
	}
	clear(t.gets)
	t.queue, t.gets, t.due = t.queue[:0], t.gets[:0], false
	if t.ending {
		t.ended, t.exposed = true, core.Slots[[]byte]{}
		t.sink.Ended(t.err)
		work++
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
	t.gets = append(t.gets, get{dst, binary.LittleEndian.Uint64(key), done})
	t.schedule()
	return true
}
