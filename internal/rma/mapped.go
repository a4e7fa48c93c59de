package rma

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/request"
	"github.com/volley/volley/internal/rma/heap"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/sys/race"
)

// An access to a window that is mapped here never takes the engine's lock. It holds the window's own
// for reading, and taking and releasing that are also the memory fences. Whatever it cannot do, errors included,
// is left to an op.

// A target is a member, as an origin sees it.
type target struct {
	size int
	file []byte // nil unless it is mapped
	done *request.Sent
}

// The mode is a word at the end of a window's file. Its owner says there what those who have mapped
// the file may do. It only ever rises.
const (
	noAtomics = iota // anything but atomics
	anyAccess
	noAccess
)

func modeOf(file []byte) *atomic.Uint32 {
	return sys.At[atomic.Uint32](file[len(file)-heap.TrailerSize:])
}

// setFile returns once no access uses the file that was there before.
func (w *Window) setFile(rank int, file []byte) {
	w.mapping.Lock()
	defer w.mapping.Unlock()
	t := &w.targets[rank]
	t.file = file
	if file != nil && t.done == nil {
		t.done = request.NewSent(rank)
	}
}

func holds(size, offset, length int) bool { return offset >= 0 && length <= size-offset }

// longestCopy bounds how long setFile waits, and with it the engine.
const longestCopy = 1 << 20

// Copy is a Put or a Get.
func (w *Window) Copy(verb btl.Verb, rank, offset int, buf []byte) request.Handle {
	if uint(rank) < uint(len(w.targets)) && holds(w.targets[rank].size, offset, len(buf)) {
		t := &w.targets[rank]
		if len(buf) <= longestCopy {
			if w.copyMapped(t, verb, offset, buf) {
				return t.done.Handle(0, len(buf))
			}
		} else if w.copyLong(t, verb, offset, buf) {
			if len(buf) > math.MaxUint32 {
				return request.Result(core.Status{Source: rank, Len: len(buf)}, nil)
			}
			return t.done.Handle(0, len(buf))
		}
	}
	w.service.Engine.Lock()
	defer w.service.Engine.Unlock()
	return w.start(rank, btl.Transfer{Verb: verb, Offset: offset, Buf: buf}).Handle()
}

func (w *Window) copyMapped(t *target, verb btl.Verb, offset int, buf []byte) bool {
	w.mapping.RLock()
	usable := t.file != nil && modeOf(t.file).Load() != noAccess
	if usable && verb == btl.Put {
		copy(t.file[offset:], buf)
	} else if usable {
		copy(buf, t.file[offset:])
	}
	w.mapping.RUnlock()
	return usable
}

// copyLong goes backwards where a copy within this member's own memory would overwrite its source.
func (w *Window) copyLong(t *target, verb btl.Verb, offset int, buf []byte) bool {
	ahead := sys.Address(w.own.Memory) + uintptr(offset) - sys.Address(buf)
	if verb == btl.Get {
		ahead = -ahead
	}
	for done := 0; done < len(buf); done += longestCopy {
		start, size := done, min(longestCopy, len(buf)-done)
		if ahead < uintptr(len(buf)) {
			start = len(buf) - done - size
		}
		if !w.copyMapped(t, verb, offset+start, buf[start:start+size]) {
			return false
		}
	}
	return true
}

// Atomic is a FetchAdd or a CompareSwap.
func (w *Window) Atomic(ctx context.Context, verb btl.Verb, rank, offset int, operand, value uint64) (old uint64, err error) {
	if uint(rank) >= uint(len(w.targets)) || !holds(w.targets[rank].size, offset, btl.WordSize) || offset%btl.WordSize != 0 {
		return w.await(ctx, rank, btl.Transfer{Verb: verb, Offset: offset})
	}
	// Else a loop that waits for a word to change would outlive its context.
	if err := ctx.Err(); err != nil {
		return 0, w.describe(verb, rank, err)
	}
	if race.Enabled { // so that a lock in a window can guard Go's memory, where ranks share that
		race.Send(w.group.Name(rank))
	}
	t := &w.targets[rank]
	w.mapping.RLock()
	usable := t.file != nil && modeOf(t.file).Load() == anyAccess
	if usable {
		old = apply(t.file[offset:], verb, operand, value)
	}
	w.mapping.RUnlock()
	if !usable {
		old, err = w.await(ctx, rank, btl.Transfer{Verb: verb, Offset: offset, Operand: operand, Value: value})
	}
	if race.Enabled {
		race.Receive(w.group.Name(rank))
	}
	return old, err
}

// apply does an atomic on the first word of memory.
func apply(memory []byte, verb btl.Verb, operand, value uint64) (old uint64) {
	word := sys.At[atomic.Uint64](memory)
	if verb == btl.FetchAdd {
		return word.Add(operand) - operand
	}
	for {
		old = word.Load()
		if old != operand || word.CompareAndSwap(operand, value) {
			return old
		}
	}
}
