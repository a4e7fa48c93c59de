package bench

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"sync"

	"github.com/volley/volley/internal/param"
)

// A sweep measures one kind of traffic between pairs of ranks, at a range of message sizes. Each
// rank in the first half of the job leads the rank at the same place in the second half.
type sweep struct {
	title               string
	traffic             traffic
	manyPairs, threaded bool
	conditional         bool // it has the flags that set conditions

	sizes        sizeRange
	rounds       rounds
	window       int
	threadCounts threadCounts
	tail         tail
	check, alloc bool
	conditions
}

func (s *sweep) declare(flags *flag.FlagSet) {
	s.window, s.threadCounts = 1, threadCounts{1, 1}
	s.rounds.declare(flags, s.traffic.small, s.traffic.large)
	if s.traffic.accessKind == updates {
		s.sizes = sizeRange{wordSize, wordSize}
	} else {
		s.sizes.declare(flags, defaultSizes)
		flags.BoolVar(&s.check, "c", false, checkUsage)
		flags.BoolVar(&s.alloc, "alloc", false, allocUsage)
	}
	s.tail.declare(flags)
	if s.traffic.windowed {
		s.window = 64
		define(flags, "W", &s.window, param.Int(1, maxWindow), "keep a window of `N` messages in flight (default 64)")
	}
	if s.conditional {
		s.conditions.declare(flags)
	}
	if s.threaded {
		s.threadCounts = threadCounts{1, 2}
		define(flags, "t", &s.threadCounts, parseThreadCounts, "use `[SENDERS:]RECEIVERS` goroutines (default 1:2)")
	}
}

func (s *sweep) validate(ranks int) error {
	if err := s.conditions.validate(ranks, s.sizes); err != nil {
		return err
	}
	ranks -= s.idle
	switch {
	case !s.manyPairs && ranks != 2:
		return fmt.Errorf("needs exactly 2 ranks, not %d", ranks)
	case ranks%2 != 0:
		return fmt.Errorf("needs an even number of ranks, not %d", ranks)
	}
	if err := limitBuffers(max(s.memory(true), s.memory(false)), "lower -m, -W or -t"); err != nil || s.tail == nil {
		return err
	}
	return limitSamples(s.roundsFor(s.sizes.least).timed * (ranks / 2))
}

func (s *sweep) roundsFor(size int) rounds {
	if s.silence > 0 {
		return s.rounds.at(size, silentRounds, silentRounds)
	}
	return s.rounds.at(size, s.traffic.small, s.traffic.large)
}

func (s *sweep) run(ctx context.Context, j *job) error {
	if s.idle == 0 {
		return s.runPairs(ctx, j, nil)
	}
	return j.amongIdle(ctx, func(pair *job, transports []string) error { return s.runPairs(ctx, pair, transports) })
}

func (s *sweep) runPairs(ctx context.Context, j *job, idleTransports []string) (err error) {
	if s.alloc {
		j.source = j.process.Alloc
	}
	var window remote
	if s.traffic.accessKind != twoSided {
		window, err = s.openWindow(ctx, j)
		if err != nil {
			return err
		}
	}
	workers, pairs := s.newWorkers(j), j.world.Size()/2
	if j.sourceErr != nil {
		return j.sourceErr
	}
	workers[0].remote = window
	if err := workers[0].barrier(ctx, 0); err != nil {
		return err
	}
	layout := s.layout(pairs)
	s.describe(&layout, idleTransports)
	writer, err := j.newWriter(ctx, layout, workers[0].peer)
	if err != nil {
		return err
	}
	var socketWorker *worker
	if s.socket {
		socketWorker, err = workers[0].overSocket(ctx)
		if err != nil {
			return err
		}
		defer socketWorker.socket.Close()
	}
	ctx, stop := s.apply(ctx)
	defer stop()
	measure := func(size int) (outcome, error) {
		o, err := s.measure(ctx, j, workers, size)
		if err == nil && socketWorker != nil {
			o.Socket = new(outcome)
			*o.Socket, err = s.measure(ctx, j, []*worker{socketWorker}, size)
			o.Fault = cmp.Or(o.Fault, o.Socket.Fault)
		}
		return o, err
	}
	return j.tabulate(ctx, writer, s.sizes.all(), measure, s.row)
}

// measure runs this rank's workers at one size, at the same time as every other rank's.
func (s *sweep) measure(ctx context.Context, j *job, workers []*worker, size int) (outcome, error) {
	r := s.roundsFor(size)
	for _, w := range workers {
		w.prepare(size, r)
	}
	iterate := func() error { return runAll(ctx, workers, r) }
	// Only latency has styles, and it has one worker. A style starts before the ranks meet, so its set-up is not timed.
	if err := s.style.around(ctx, workers[0], r, func() error { return j.together(ctx, iterate) }); err != nil {
		return outcome{}, err
	}
	var outcomes []outcome
	for _, w := range workers {
		outcomes = append(outcomes, w.outcome)
	}
	return merge(outcomes), nil
}

// runAll runs the workers concurrently. The first to fail stops the others.
func runAll(ctx context.Context, workers []*worker, r rounds) error {
	if len(workers) == 1 {
		return workers[0].run(ctx, r)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var running sync.WaitGroup
	for _, w := range workers {
		running.Go(func() {
			if err := w.run(ctx, r); err != nil {
				stop(err)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
