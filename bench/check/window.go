package check

import (
	"context"
	"encoding/binary"

	"github.com/volley/volley"
)

// A window has a counter, and then the data.
const (
	counterOffset = 0
	dataOffset    = 8
)

// accesses are the Puts and Gets. An origin's first goes as frames, and brings it the key that the later ones use.
var accesses = []struct {
	size int
	memory
}{
	{8, reused}, {1, reused}, {128, reused}, {256, reused}, {8 << 10, fresh}, {8<<10 + 1, fresh},
	{16<<10 + 1, allocated}, {64<<10 + 1, allocated}, {64<<10 + 1, reused}, {longestChecked, reused},
}

// checkWindow has each end access the other's memory.
func (x *exchange) checkWindow(ctx context.Context) error {
	x.begin("making a window")
	w, err := x.comm.NewWindow(ctx, dataOffset+longestChecked)
	if err != nil {
		return err
	}
	if err := x.access(ctx, w); err != nil {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_ = w.Free(ended) // it frees this end without the other
		return err
	}
	x.begin("freeing a window")
	return w.Free(ctx)
}

func (x *exchange) access(ctx context.Context, w *volley.Window) error {
	for _, a := range accesses {
		if x.skips(a.size) {
			continue
		}
		if err := x.put(ctx, w, a.memory, a.size); err != nil {
			return err
		}
		if err := x.get(ctx, w, a.memory, a.size); err != nil {
			return err
		}
	}
	return x.update(ctx, w)
}

func (x *exchange) put(ctx context.Context, w *volley.Window, m memory, size int) error {
	x.begin("a Put of %d bytes from %s", size, m)
	send, _ := x.take(m, size)
	mine, theirs := x.nextContents(size)
	mine.Fill(send)
	if _, err := w.Put(x.peer, dataOffset, send).Wait(ctx); err != nil {
		return err
	}
	if err := x.comm.Barrier(ctx); err != nil {
		return err
	}
	x.verify(w.Local()[dataOffset:][:size], theirs)
	return nil
}

func (x *exchange) get(ctx context.Context, w *volley.Window, m memory, size int) error {
	x.begin("a Get of %d bytes into %s", size, m)
	_, recv := x.take(m, size)
	mine, theirs := x.nextContents(size)
	mine.Fill(w.Local()[dataOffset:][:size])
	theirs.FillInverted(recv)
	if err := x.comm.Barrier(ctx); err != nil {
		return err
	}
	if _, err := w.Get(x.peer, dataOffset, recv).Wait(ctx); err != nil {
		return err
	}
	x.verify(recv, theirs)
	return nil
}

// update repeats the atomics, since an adapter takes them over only after the first. Both ends' counters go through
// the same values.
func (x *exchange) update(ctx context.Context, w *volley.Window) error {
	const delta = 0x0102030405060708 // no byte is like another, which shows a wrong byte order
	var counter uint64
	for range 3 {
		for _, a := range []struct {
			name   string
			do     func() (uint64, error)
			change uint64
		}{
			{"a FetchAdd", func() (uint64, error) { return w.FetchAdd(ctx, x.peer, counterOffset, delta) }, delta},
			{"a CompareSwap", func() (uint64, error) { return w.CompareSwap(ctx, x.peer, counterOffset, counter, counter+1) }, 1},
			{"a CompareSwap that must not match", func() (uint64, error) { return w.CompareSwap(ctx, x.peer, counterOffset, ^counter, 0) }, 0},
		} {
			x.begin("%s", a.name)
			old, err := a.do()
			if err != nil {
				return err
			}
			x.verifyCounter(old, counter)
			counter += a.change
		}
	}
	x.begin("reading the counter after the atomics")
	if err := x.comm.Barrier(ctx); err != nil {
		return err
	}
	x.verifyCounter(binary.NativeEndian.Uint64(w.Local()[counterOffset:]), counter)
	return nil
}

func (x *exchange) verifyCounter(got, want uint64) {
	if got != want {
		x.noteWrong("the counter is %#x, not %#x", got, want)
	}
}
