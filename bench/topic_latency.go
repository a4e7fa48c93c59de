package bench

import (
	"context"
	"fmt"

	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/service"
)

// pingPong returns the sweep of the benchmark latency, so that both have the same loop and figures. It has no steps yet.
func (t *topics) pingPong() *sweep {
	return &sweep{
		title: "Topic Latency", traffic: traffic{small: pingPong.small, large: pingPong.large},
		sizes: t.sizes, rounds: t.rounds, tail: t.tail, window: 1, threadCounts: threadCounts{1, 1},
	}
}

// runPingPong has each of two ranks publish a topic, and subscribe to the other's. Every message is a burst of its own.
func (t *topics) runPingPong(ctx context.Context, j *job) (err error) {
	rank, out := j.world.Rank(), &burstServer{logSize: t.logSize}
	var client *service.Client
	for serving := range 2 {
		if serving != rank {
			client, err = dialRank(ctx, j, serving)
		} else {
			_, err = inviteOthers(ctx, j, out.serve) // the process closes both
		}
		if err != nil {
			return err
		}
	}
	in, err := subscribe(ctx, client, t.policy, fmt.Sprint("rank ", rank))
	if err != nil {
		return err
	}

	s := t.pingPong()
	layout := s.layout(1)
	t.describe(&layout, t.logSize, 1)
	writer, err := j.newWriterOver(ctx, layout, transportOf(client))
	if err != nil {
		return err
	}
	w := &worker{comm: j.world, peer: 1 - rank, stride: 1, tags: 1, clock: j.clock, sample: t.tail != nil && rank == 0}
	w.step = func(_ *worker, ctx context.Context, _ int) error {
		if err := in.readBurst(ctx, out.form); err != nil {
			return err
		}
		return out.publish(ctx, lastBit)
	}
	if rank == 0 {
		w.step = func(_ *worker, ctx context.Context, _ int) error {
			if err := out.publish(ctx, lastBit); err != nil {
				return err
			}
			return in.readBurst(ctx, out.form)
		}
	}
	measure := func(size int) (outcome, error) {
		out.prepare(t.messagesOf(size))
		in.fault = ""
		o, err := s.measure(ctx, j, []*worker{w}, size)
		if in.due != out.next { // Latest may skip, but not here
			in.noteFault("is at message %d after %d round trips", in.due, out.next)
		}
		o.Fault = in.fault
		return o, err
	}
	return j.tabulate(ctx, writer, t.sizes.all(), measure, func(size int, byRank []outcome) report.Row {
		row := s.row(size, byRank)
		row.Check = verdict(true, byRank)
		return row
	})
}
