package ft

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/volley/volley/internal/core"
)

// handlers calls the program's functions one at a time, in other goroutines, so that a slow one delays no protocol.
type handlers struct {
	mu   sync.Mutex
	list []*handler
	last chan struct{} // closed when the calls for the latest failure have returned
}

type handler struct {
	f       func(core.Name)
	removed atomic.Bool
}

func (h *handlers) add(f func(core.Name)) (remove func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	added := &handler{f: f}
	h.list = append(h.list, added)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		added.removed.Store(true)
		h.list = slices.DeleteFunc(h.list, func(other *handler) bool { return other == added })
	}
}

func (h *handlers) call(name core.Name) {
	h.mu.Lock()
	defer h.mu.Unlock()
	list, previous, done := slices.Clone(h.list), h.last, make(chan struct{})
	h.last = done
	go func() {
		defer close(done)
		if previous != nil {
			<-previous
		}
		for _, handler := range list {
			if !handler.removed.Load() {
				handler.f(name)
			}
		}
	}()
}
