package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/plain"
	"github.com/volley/volley/service"
)

// throughput is the serviceMethod of topics. For each size, rank 0 asks the server for a burst, which every rank reads.
type throughput struct {
	*topics
	subscribers []*subscriber
}

func (t *throughput) newServer(p *volley.Process, options ...service.Option) (*service.Server, error) {
	return (&burstServer{logSize: t.logSize}).serve(p, options...)
}

func (t *throughput) prepare(ctx context.Context, client *service.Client, clients int) (l report.Layout, err error) {
	state, err := t.stopBurst(ctx, client) // a run that was killed may have left one
	if err != nil {
		return l, wrongServer("topic", err)
	}
	if err := t.fitLog(state.LogSize); err != nil {
		return l, err
	}
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	for i := range t.subscriptions {
		s, err := subscribe(ctx, client, t.policy, fmt.Sprint("subscription ", i))
		if err == nil && s.skips && state.Next > 0 {
			_, err = s.subscription.Next(ctx) // Latest starts with the last message of an earlier run
		}
		if err != nil {
			return l, err
		}
		s.due = state.Next
		t.subscribers = append(t.subscribers, s)
	}
	return t.layout(state.LogSize, clients*t.subscriptions), nil
}

// call returns an error that holds nothing but text.
func (t *throughput) call(ctx context.Context, client *service.Client, method string, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	reply, err := client.Call(ctx, method, request, nil)
	if err != nil {
		return nil, fmt.Errorf("%.300s", plain.Text(err.Error()))
	}
	return reply, nil
}

func (t *throughput) stopBurst(ctx context.Context, client *service.Client) (state topicState, err error) {
	reply, err := t.call(ctx, client, stopMethod, nil)
	if err == nil {
		err = json.Unmarshal(reply, &state)
	}
	return state, err
}

// A burstOutcome is what one burst took. Only rank 0 has one that is not empty.
type burstOutcome struct {
	published int
	elapsed   time.Duration // at the publisher
	readings  []reading     // of every subscriber
	fault     string        // the first
}

// A reading is one subscriber's part of a burst.
type reading struct {
	Received int
	Elapsed  time.Duration
	Fault    string
}

// sweep goes on after wrong data, and returns that error at the end.
func (t *throughput) sweep(ctx context.Context, j *job, client *service.Client, writer *report.Writer) error {
	var fault string
	sizes := t.sizes.all()
	for done, size := range sizes {
		j.announce(done, len(sizes), report.SizeText(size))
		warmup, err := t.measure(ctx, j, client, size, t.warmup)
		if err != nil {
			return err
		}
		timed, err := t.measure(ctx, j, client, size, t.duration)
		if err != nil {
			return err
		}
		if writer == nil {
			continue
		}
		fault = cmp.Or(fault, warmup.fault, timed.fault)
		if err := j.addRow(writer, t.row(size, warmup, timed)); err != nil {
			return err
		}
	}
	return finish(writer, fault)
}

// measure is collective.
func (t *throughput) measure(ctx context.Context, j *job, client *service.Client, size int, duration time.Duration) (o burstOutcome, err error) {
	asked := burst{messageForm: t.messagesOf(size), Duration: duration, First: t.subscribers[0].due}
	var mine []reading
	err = j.together(ctx, func() (err error) {
		mine, err = t.read(ctx, j, client, asked)
		return err
	})
	if err != nil {
		return o, fmt.Errorf("at %s, %w", report.SizeText(size), err)
	}
	byRank, err := collect(ctx, j.world, mine)
	if byRank == nil {
		return o, err
	}
	state, err := t.stopBurst(ctx, client)
	if err != nil {
		return o, err
	}
	if state.Next != t.subscribers[0].due {
		return o, fmt.Errorf("the burst ended before message %d, and the publisher is at %d: it serves one run at a time", t.subscribers[0].due, state.Next)
	}
	o.published, o.elapsed = int(state.Next-asked.First), state.Elapsed
	for rank, readings := range byRank {
		for _, r := range readings {
			if r.Fault != "" && o.fault == "" {
				o.fault = fmt.Sprintf("rank %d's %s", rank, r.Fault)
			}
		}
		o.readings = append(o.readings, readings...)
	}
	return o, nil
}

// read has this rank's subscribers read a burst, which rank 0 starts. The first to fail stops the others.
func (t *throughput) read(ctx context.Context, j *job, client *service.Client, asked burst) ([]reading, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, asked.Duration+t.timeout,
		fmt.Errorf("rank %d had not read the last message %v after the duration: the publisher has gone, or --timeout is too short",
			j.world.Rank(), t.timeout))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	readings, start := make([]reading, len(t.subscribers)), j.clock()
	var running sync.WaitGroup
	for i, s := range t.subscribers {
		s.received, s.fault = 0, ""
		running.Go(func() {
			if err := s.readBurst(ctx, asked.messageForm); err != nil {
				stop(fmt.Errorf("rank %d's %s: %w", j.world.Rank(), s.name, err))
			}
			readings[i] = reading{s.received, j.clock() - start, s.fault}
		})
	}
	if j.world.Rank() == 0 {
		request, err := json.Marshal(asked)
		if err == nil {
			_, err = t.call(ctx, client, startMethod, request)
		}
		if err != nil {
			stop(err)
		}
	}
	running.Wait()
	return readings, context.Cause(ctx)
}
