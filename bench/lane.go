package bench

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/volley/volley"
)

// A lane is one goroutine's share of the traffic with a peer.
//
// A rank's lanes take the iterations in turn. Iteration i has tag i % tags, where tags is a
// multiple of both ranks' numbers of lanes, so that each tag belongs to one lane at either end.
type lane struct {
	comm                *volley.Comm
	peer                int
	index, stride, tags int
	step                func(l *lane, ctx context.Context, tag int) error
	clock               func() time.Duration

	send, recv [][]byte // one buffer for each message of an iteration
	requests   []volley.Request
	check      bool          // fill and compare every message
	sample     bool          // keep every iteration's time
	silence    time.Duration // before each iteration
	remote     remote
	socket     net.Conn

	outcome
}

// An outcome is what one lane, or one rank, saw of one size.
type outcome struct {
	Elapsed time.Duration   // in timed iterations
	Samples []time.Duration // of each, if they were asked for
	Fault   string          // the first wrong data
	Socket  *outcome        // of the same iterations over a socket, if they were asked for
}

// add counts a timed iteration.
func (o *outcome) add(took time.Duration, sample bool) {
	o.Elapsed += took
	if sample {
		o.Samples = append(o.Samples, took)
	}
}

// prepare readies the lane for a size.
func (l *lane) prepare(size int, r rounds) {
	for _, buffers := range [][][]byte{l.send, l.recv} {
		for i := range buffers {
			buffers[i] = buffers[i][:size]
		}
	}
	l.outcome = outcome{}
	if l.sample {
		l.Samples = make([]time.Duration, 0, r.timed/l.stride+1)
	}
}

// run does the lane's share of the iterations. It does not allocate.
func (l *lane) run(ctx context.Context, r rounds) error {
	if l.check || l.sample || l.silence > 0 {
		return l.runStepwise(ctx, r)
	}
	next, err := l.repeat(ctx, l.index, r.warmup)
	if err != nil || next >= r.warmup+r.timed {
		return err
	}
	start := l.clock()
	_, err = l.repeat(ctx, next, r.warmup+r.timed)
	l.Elapsed = l.clock() - start
	return err
}

// repeat does the lane's iterations from i up to end, and returns its next one.
func (l *lane) repeat(ctx context.Context, i, end int) (int, error) {
	for tag := i % l.tags; i < end; i += l.stride {
		if err := l.step(l, ctx, tag); err != nil {
			return i, err
		}
		if tag += l.stride; tag >= l.tags { // a division here would show in the latency
			tag -= l.tags
		}
	}
	return i, nil
}

// runStepwise times each iteration by itself. When data is checked, the ranks meet on both sides
// of the timed part, so that neither one's filling and comparing falls within it.
func (l *lane) runStepwise(ctx context.Context, r rounds) error {
	for i := l.index; i < r.warmup+r.timed; i += l.stride {
		tag := i % l.tags
		if l.check {
			l.load(i)
			if err := l.meet(ctx, tag); err != nil {
				return err
			}
		}
		if l.silence > 0 {
			time.Sleep(l.silence)
		}
		start := l.clock()
		if err := l.step(l, ctx, tag); err != nil {
			return err
		}
		if took := l.clock() - start; i >= r.warmup {
			l.add(took, l.sample)
		}
		if l.check {
			if err := l.meet(ctx, tag); err != nil {
				return err
			}
			l.verify(i)
		}
	}
	return nil
}

// load fills the messages of an iteration, and makes every byte of its receive buffers wrong.
func (l *lane) load(iteration int) {
	for i, buf := range l.send {
		patternOf(l.comm.Rank(), len(buf), iteration*len(l.send)+i).fill(buf)
	}
	for i, buf := range l.recv {
		patternOf(l.peer, len(buf), iteration*len(l.recv)+i).spoil(buf)
	}
}

func (l *lane) verify(iteration int) {
	for i, buf := range l.recv {
		offset := patternOf(l.peer, len(buf), iteration*len(l.recv)+i).mismatch(buf)
		if offset >= 0 && l.Fault == "" {
			l.Fault = fmt.Sprintf("rank %d got wrong data from rank %d: size %d, iteration %d, message %d, byte %d",
				l.comm.Rank(), l.peer, len(buf), iteration, i, offset)
		}
	}
}
