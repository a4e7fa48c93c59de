package bench

import (
	"context"
	"fmt"

	"github.com/volley/volley"
)

// In one-sided traffic the leader is the origin and the follower is the target. The follower's buffers are in a window,
// and it only waits for the leader to finish.

// An accessKind says what the leader does to the follower's window.
type accessKind int

const (
	twoSided accessKind = iota
	writes
	reads
	updates // one word, so there are no sizes to choose
)

const wordSize = 8

// oneSided returns one-sided traffic that has the same window size and iterations as like.
func oneSided(like traffic, r accessKind, lead func(*worker, context.Context, int) error) traffic {
	like.accessKind, like.duplex = r, false
	like.lead, like.follow = lead, func(*worker, context.Context, int) error { return nil }
	return like
}

// remote is a leader's view of the follower's window.
type remote struct {
	*volley.Window
	offsets []int  // of each message of an iteration
	count   uint64 // the value that the target's word should have
}

// openWindow creates the window. The follower takes its buffers from it, and the leader gets their offsets.
func (s *sweep) openWindow(ctx context.Context, j *job) (r remote, err error) {
	follows, size := j.world.Rank() != 0, 0
	if follows {
		size = s.memory(false)
	}
	r.Window, err = j.world.NewWindow(ctx, size)
	if err != nil {
		return r, err
	}
	if rest := r.Local(); follows && s.traffic.accessKind != updates { // an atomic's word must start at 0, so it is not filled
		j.source = func(size int) (buf []byte, _ error) {
			buf, rest = rest[:size:size], rest[size:]
			return buf, nil
		}
	}
	p := s.plan(false)
	for i := range s.window {
		r.offsets = append(r.offsets, i%max(p.send.buffers, p.recv.buffers)*s.bufferSize())
	}
	return r, nil
}

func (w *worker) put(ctx context.Context, _ int) error { return w.each(ctx, w.remote.Put, w.send) }

func (w *worker) get(ctx context.Context, _ int) error { return w.each(ctx, w.remote.Get, w.recv) }

// each starts an access for each buffer, and waits for them.
func (w *worker) each(ctx context.Context, access func(rank, offset int, buf []byte) volley.Request, buffers [][]byte) error {
	for i, buf := range buffers {
		w.requests[i] = access(w.peer, w.remote.offsets[i], buf)
	}
	return volley.WaitAll(ctx, w.requests)
}

func (w *worker) fetchAdd(ctx context.Context, _ int) error {
	return w.counted(w.remote.FetchAdd(ctx, w.peer, 0, 1))
}

func (w *worker) compareSwap(ctx context.Context, _ int) error {
	return w.counted(w.remote.CompareSwap(ctx, w.peer, 0, w.remote.count, w.remote.count+1))
}

// counted checks the old value that an atomic returned.
func (w *worker) counted(old uint64, err error) error {
	if err == nil && old != w.remote.count {
		return fmt.Errorf("rank %d found %d in the word of rank %d, after %d atomics", w.comm.Rank(), old, w.peer, w.remote.count)
	}
	w.remote.count++
	return err
}
