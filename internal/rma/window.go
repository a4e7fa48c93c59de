package rma

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/progress"
	"github.com/volley/volley/internal/rma/heap"
	"github.com/volley/volley/internal/rma/wire"
)

// A Window is one member's part of a window: the origin of its own accesses, and the target of all.
type Window struct {
	service *Service
	id      uint64
	group   core.Group

	// As an origin. Changing a target takes both locks, the engine's first.
	mapping     sync.RWMutex
	targets     []target
	err         error // of every new access
	pending     accesses
	attachments map[*attachment]bool
	drained     *progress.Waiter

	// As a target.
	own     heap.Window
	holders map[*channel]bool // those with a key for an adapter
	uses    int               // answers and streams that use the memory
	retired bool
	lease
}

// Open makes this member's memory, and starts to serve the group's accesses to it.
func (s *Service) Open(id uint64, group core.Group, size int) (*Window, error) {
	own, err := s.Heap.NewWindow(size)
	if err != nil {
		return nil, err
	}
	w := &Window{service: s, id: id, group: group, own: own, attachments: map[*attachment]bool{}, holders: map[*channel]bool{}}
	if !own.Registered {
		w.mode().Swap(anyAccess)
	}
	s.Engine.Lock()
	if err = s.stopped; s.windows[id] != nil {
		err = core.Invalidf("another window is being made on this communicator")
	} else if err == nil {
		s.windows[id] = w
	}
	s.Engine.Unlock()
	if err != nil {
		s.Heap.FreeWindow(own)
		return nil, err
	}
	return w, nil
}

// Start takes every member's size, and comes before the first access. This process is rank.
func (w *Window) Start(rank int, sizes []int) {
	w.service.Engine.Lock()
	defer w.service.Engine.Unlock()
	w.targets = make([]target, len(sizes))
	for i, size := range sizes {
		w.targets[i].size = size
	}
	if w.err == nil {
		w.setFile(rank, w.own.Bytes)
	}
}

// Memory returns this member's. It needs no lock.
func (w *Window) Memory() []byte { return w.own.Memory }

func (w *Window) mode() *atomic.Uint32 { return modeOf(w.own.Bytes) }

// Fail ends later accesses from this member with err, and those that have not left yet.
func (w *Window) Fail(err error) {
	w.service.Engine.Lock()
	defer w.service.Engine.Unlock()
	if w.err == nil {
		w.fail(err)
	}
}

func (w *Window) fail(err error) {
	w.refuse(err)
	for op := range w.pending.All() {
		op.withdraw(err)
	}
}

// refuse ends later accesses with err.
func (w *Window) refuse(err error) {
	w.err = err
	for rank := range w.targets {
		w.setFile(rank, nil)
	}
}

// ErrFreed is the cause for any use of a window after Drain.
var ErrFreed = fmt.Errorf("%w: the window has been freed", core.ErrClosed)

// Drain refuses new accesses from this member, and waits for the others or for ctx.
func (w *Window) Drain(ctx context.Context) {
	engine := w.service.Engine
	engine.Lock()
	defer engine.Unlock()
	w.refuse(ErrFreed)
	if w.pending.Len() > 0 {
		w.drained = engine.NewWaiter()
		w.drained.Expect()
		engine.Wait(ctx, w.drained)
		w.drained = nil
	}
}

// Retire stops serving. The memory goes once nothing can touch it, which may be later: were a key to
// end while a peer's adapter uses it, their link would break.
func (w *Window) Retire() {
	s := w.service
	var unused bool
	s.Engine.Do(func() {
		w.fail(ErrFreed)
		w.retired = true
		w.mode().Swap(noAccess)
		for a := range w.attachments {
			a.review()
		}
		for c := range w.holders {
			c.tell(wire.Header{Kind: wire.Evict, Window: w.id})
		}
		w.serveHeld()
		unused = w.forgetIfUnused()
	})
	if unused {
		w.release()
	}
}

func (w *Window) forgetIfUnused() bool {
	unused := w.retired && w.uses == 0 && len(w.holders) == 0 && w.service.windows[w.id] == w
	if unused {
		delete(w.service.windows, w.id)
	}
	return unused
}

// review follows whatever may have ended the last use of a retired window.
func (w *Window) review() {
	if w.forgetIfUnused() {
		go w.release()
	}
}

// endUse undoes one count of uses.
func (w *Window) endUse() {
	w.uses--
	w.review()
}

// Complete implements btl.Completion, for a stream from the memory.
func (w *Window) Complete(error) { w.endUse() }

// release waits for this process's own operations on the memory, such as a receive into it.
func (w *Window) release() {
	if w.service.Uses(w.own.Memory) {
		time.AfterFunc(100*time.Millisecond, w.release)
		return
	}
	w.service.Heap.FreeWindow(w.own)
}
