package volley

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/coll"
	"github.com/volley/volley/internal/rma"
)

// A Window is memory that the members of a Comm read and write without the owner taking part. Its
// atomics need 8-byte alignment, and are atomic only against each other. Accesses that have not
// completed are in no order. Those outside a member's memory are [ErrInvalid].
type Window struct {
	access *rma.Window
	comm   *Comm // its own, so that it can outlive parent
	parent *Comm
	freed  atomic.Bool
}

// NewWindow is a collective, in which each member gives size bytes of zeros. Sizes may differ, and may
// be 0. If one member cannot have its memory, the others get [ErrAbandoned], and c stays usable.
//
// The window is revoked with c, but outlives c's Free.
func (c *Comm) NewWindow(ctx context.Context, size int) (*Window, error) {
	if err := c.collectives.Refuses(coll.NewWindow); err != nil {
		return nil, err
	}
	p, id := c.process, c.nextID()
	defer p.expect(id)()
	access, openErr := p.oneSided.Open(uint64(id), c.local.members, size)
	if openErr != nil {
		size = -1
	}
	sizes, err := coll.Collect(ctx, c.collectives, coll.NewWindow, size)
	if openErr != nil {
		return nil, processError(coll.NewWindow.String(), openErr)
	}
	if rank := slices.IndexFunc(sizes, func(size int) bool { return size < 0 }); err == nil && rank >= 0 {
		err = &OpError{
			Op: coll.NewWindow.String(), Rank: rank, Tag: AnyTag, Host: p.directory.KnownHost(c.local.Name(rank)),
			Err: fmt.Errorf("%w: it could not make its part of the window", ErrAbandoned),
		}
	}
	if err != nil {
		access.Retire()
		return nil, err
	}
	access.Start(c.rank, sizes)
	w := &Window{access: access, comm: p.newComm(id, c.local, Group{}), parent: c}
	w.comm.collectives.Inherit(c.collectives)
	c.windows.add(w)
	return w, nil
}

// Local returns this member's memory, which stays valid until Free, even after Close. After Free it
// returns nil.
func (w *Window) Local() []byte {
	if w.freed.Load() {
		return nil
	}
	return w.access.Memory()
}

// Put copies buf to an offset in a member's memory. It completes when the data is visible at the
// target, and may write it more than once until then. Its Status has that rank as Source, and len(buf).
func (w *Window) Put(rank, offset int, buf []byte) Request {
	return Request(w.access.Copy(btl.Put, rank, offset, buf))
}

// Get fills buf from an offset in a member's memory.
func (w *Window) Get(rank, offset int, buf []byte) Request {
	return Request(w.access.Copy(btl.Get, rank, offset, buf))
}

// FetchAdd adds delta to a word, which is in its owner's byte order, and returns what it held. If it
// returns ctx's error it had no effect: once it has left for the target, it runs to its end. After [ErrInDoubt] it may have had one.
func (w *Window) FetchAdd(ctx context.Context, rank, offset int, delta uint64) (old uint64, err error) {
	return w.access.Atomic(ctx, btl.FetchAdd, rank, offset, delta, 0)
}

// CompareSwap stores value in a word if that holds expect, and returns what it held. It has the rules
// of FetchAdd.
func (w *Window) CompareSwap(ctx context.Context, rank, offset int, expect, value uint64) (old uint64, err error) {
	return w.access.Atomic(ctx, btl.CompareSwap, rank, offset, expect, value)
}

// Free is a collective of the window's own. It waits for every member's accesses to complete, and gives
// the memory back. Even after an error the window is freed: this member's later calls are [ErrClosed],
// and the others' accesses to it are [ErrAbandoned].
func (w *Window) Free(ctx context.Context) error {
	if w.freed.Swap(true) {
		return processError(coll.FreeWindow.String(), rma.ErrFreed)
	}
	w.access.Drain(ctx)
	err := w.comm.collectives.Highest(ctx, coll.FreeWindow, nil)
	w.parent.windows.remove(w)
	w.access.Retire()
	_ = w.comm.Free() // it has no attributes, and is freed only here
	return err
}

// windows are those of one communicator that have not been freed.
type windows struct {
	mu      sync.Mutex
	live    map[*Window]bool
	revoked bool
}

func (s *windows) add(w *Window) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		s.live = map[*Window]bool{}
	}
	s.live[w] = true
	if s.revoked {
		w.revoke()
	}
}

func (s *windows) remove(w *Window) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.live, w)
}

func (s *windows) revoke() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revoked = true
	for w := range s.live {
		w.revoke()
	}
}

func (w *Window) revoke() {
	w.access.Fail(ErrRevoked)
	w.comm.collectives.Revoke()
}
