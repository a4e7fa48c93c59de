package bench

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/internal/pattern"
)

// A worker is one goroutine's share of the traffic with a peer.
//
// A rank's workers take the iterations in turn. Iteration i has the tag i % tags. tags is a multiple of both ranks'
// numbers of workers, so each tag belongs to one worker at each end.
type worker struct {
	comm                *volley.Comm
	peer                int
	index, stride, tags int
	step                step
	clock               func() time.Duration

	send, recv [][]byte // one buffer for each message of an iteration
	requests   []volley.Request
	check      bool          // fill and compare every message
	sample     bool          // keep every iteration's time
	silence    time.Duration // before each iteration
	remote     remote
	socket     net.Conn
	reader     *reader

	outcome
}

// An outcome is what one worker, or one rank, measured at one size.
type outcome struct {
	Elapsed time.Duration   // in timed iterations
	Samples []time.Duration // of each, if they were asked for
	Fault   string          // the first wrong data
	Socket  *outcome        // of the same iterations over a socket, if they were asked for
	Phases  phases          // the parts of Elapsed, in an overlap
	Pure    time.Duration   // of the same iterations with no computing, in an overlap
}

// add counts a timed iteration.
func (o *outcome) add(took time.Duration, sample bool) {
	o.Elapsed += took
	if sample {
		o.Samples = append(o.Samples, took)
	}
}

// leads reports whether w is at the end of its pair that keeps the time.
func (w *worker) leads() bool { return w.comm.Rank() < w.peer }

// prepare readies the worker for a size.
func (w *worker) prepare(size int, r rounds) {
	for _, buffers := range [][][]byte{w.send, w.recv} {
		for i := range buffers {
			buffers[i] = buffers[i][:size]
		}
	}
	w.outcome = outcome{}
	if w.sample {
		w.Samples = make([]time.Duration, 0, r.timed/w.stride+1)
	}
}

// run does the worker's share of the iterations. It does not allocate.
func (w *worker) run(ctx context.Context, r rounds) error {
	if w.check || w.sample || w.silence > 0 {
		return w.runStepwise(ctx, r)
	}
	next, err := w.repeat(ctx, w.index, r.warmup)
	if err != nil || next >= r.warmup+r.timed {
		return err
	}
	start := w.clock()
	_, err = w.repeat(ctx, next, r.warmup+r.timed)
	w.Elapsed = w.clock() - start
	return err
}

// repeat does the worker's iterations from i up to end, and returns the number of its next one.
func (w *worker) repeat(ctx context.Context, i, end int) (int, error) {
	for tag := i % w.tags; i < end; i += w.stride {
		if err := w.step(w, ctx, tag); err != nil {
			return i, err
		}
		tag += w.stride
		if tag >= w.tags { // a division here would show in the latency
			tag -= w.tags
		}
	}
	return i, nil
}

// runStepwise times each iteration separately. When data is checked, the ranks synchronise before and after the timed
// part, so that it includes neither rank's filling and comparing.
func (w *worker) runStepwise(ctx context.Context, r rounds) error {
	for i := w.index; i < r.warmup+r.timed; i += w.stride {
		tag := i % w.tags
		if w.check {
			w.load(i)
			if err := w.barrier(ctx, tag); err != nil {
				return err
			}
		}
		if w.silence > 0 {
			time.Sleep(w.silence)
		}
		start := w.clock()
		if err := w.step(w, ctx, tag); err != nil {
			return err
		}
		if took := w.clock() - start; i >= r.warmup {
			w.add(took, w.sample)
		}
		if w.check {
			if err := w.barrier(ctx, tag); err != nil {
				return err
			}
			w.verify(i)
		}
	}
	return nil
}

// load fills the messages of an iteration, and makes every byte of its receive buffers wrong.
func (w *worker) load(iteration int) {
	for i, buf := range w.send {
		pattern.Of(w.comm.Rank(), len(buf), iteration*len(w.send)+i).Fill(buf)
	}
	for i, buf := range w.recv {
		pattern.Of(w.peer, len(buf), iteration*len(w.recv)+i).FillInverted(buf)
	}
}

func (w *worker) verify(iteration int) {
	for i, buf := range w.recv {
		offset := pattern.Of(w.peer, len(buf), iteration*len(w.recv)+i).Mismatch(buf)
		if offset >= 0 && w.Fault == "" {
			w.Fault = fmt.Sprintf("rank %d got wrong data from rank %d: size %d, iteration %d, message %d, byte %d",
				w.comm.Rank(), w.peer, len(buf), iteration, i, offset)
		}
	}
}
