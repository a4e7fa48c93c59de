package bench

import (
	"context"
	"fmt"

	"github.com/volley/volley"
)

// In one-sided traffic the leader is the origin. The follower's buffers lie in a window, and it has
// nothing to do but wait for the leader at the end.

// A reach says what the leader does to the follower's window.
type reach int

const (
	twoSided reach = iota
	writes
	reads
	updates // one word, so there are no sizes to choose
)

const wordSize = 8

// oneSided returns traffic with the window and the rounds of another.
func oneSided(like traffic, r reach, lead func(*lane, context.Context, int) error) traffic {
	like.reach, like.duplex = r, false
	like.lead, like.follow = lead, func(*lane, context.Context, int) error { return nil }
	return like
}

// remote is a leader's view of the follower's window.
type remote struct {
	*volley.Window
	offsets []int  // of each message of an iteration
	count   uint64 // that the word holds
}

// openWindow has the follower's buffers cut from a window, and tells the leader where they are.
func (s *sweep) openWindow(ctx context.Context, j *job) (r remote, err error) {
	follows, size := j.world.Rank() != 0, 0
	if follows {
		size = s.memory(false)
	}
	if r.Window, err = j.world.NewWindow(ctx, size); err != nil {
		return r, err
	}
	if rest := r.Local(); follows && s.traffic.reach != updates { // whose word starts at 0
		j.source = func(size int) (buf []byte, _ error) {
			buf, rest = rest[:size:size], rest[size:]
			return buf, nil
		}
	}
	sh := s.shape(false)
	for i := range s.window {
		r.offsets = append(r.offsets, i%max(sh.send.buffers, sh.recv.buffers)*s.bufferSize())
	}
	return r, nil
}

func (l *lane) put(ctx context.Context, _ int) error { return l.each(ctx, l.remote.Put, l.send) }

func (l *lane) get(ctx context.Context, _ int) error { return l.each(ctx, l.remote.Get, l.recv) }

// each starts an access for each buffer, and waits for them.
func (l *lane) each(ctx context.Context, access func(rank, offset int, buf []byte) volley.Request, buffers [][]byte) error {
	for i, buf := range buffers {
		l.requests[i] = access(l.peer, l.remote.offsets[i], buf)
	}
	return volley.WaitAll(ctx, l.requests)
}

func (l *lane) fetchAdd(ctx context.Context, _ int) error {
	return l.counted(l.remote.FetchAdd(ctx, l.peer, 0, 1))
}

func (l *lane) compareSwap(ctx context.Context, _ int) error {
	return l.counted(l.remote.CompareSwap(ctx, l.peer, 0, l.remote.count, l.remote.count+1))
}

// counted checks what an atomic found.
func (l *lane) counted(old uint64, err error) error {
	if err == nil && old != l.remote.count {
		return fmt.Errorf("rank %d found %d in the word of rank %d, after %d atomics", l.comm.Rank(), old, l.peer, l.remote.count)
	}
	l.remote.count++
	return err
}
