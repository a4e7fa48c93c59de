package bench

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"runtime"
	"sync"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/param"
)

// A sweep measures one kind of traffic between pairs of ranks, at a range of message sizes. Each
// rank in the first half of the job leads the rank at the same place in the second half.
type sweep struct {
	title               string
	traffic             traffic
	manyPairs, threaded bool
	conditional         bool // it has the flags that set conditions

	sizes       sizeRange
	rounds      rounds
	window      int
	crew        crew
	check, tail bool
	alloc       bool
	conditions
}

func (s *sweep) declare(flags *flag.FlagSet) {
	s.window, s.crew = 1, crew{1, 1}
	s.rounds.declare(flags, s.traffic.small, s.traffic.large)
	if s.traffic.reach == updates {
		s.sizes = sizeRange{wordSize, wordSize}
	} else {
		s.sizes.declare(flags, defaultSizes)
		flags.BoolVar(&s.check, "c", false, checkUsage)
		flags.BoolVar(&s.alloc, "alloc", false, allocUsage)
	}
	flags.BoolVar(&s.tail, "z", false, "time each iteration, and "+tailUsage)
	if s.traffic.windowed {
		s.window = 64
		define(flags, "W", &s.window, param.Int(1, maxWindow), "keep a window of `N` messages in flight (default 64)")
	}
	if s.conditional {
		s.conditions.declare(flags)
	}
	if s.threaded {
		s.crew = crew{1, 2}
		define(flags, "t", &s.crew, parseCrew, "use `[SENDERS:]RECEIVERS` goroutines (default 1:2)")
	}
}

func (s *sweep) validate(ranks int) error {
	if err := s.conditions.validate(ranks, s.sizes); err != nil {
		return err
	}
	switch ranks -= s.idle; {
	case !s.manyPairs && ranks != 2:
		return fmt.Errorf("needs exactly 2 ranks, not %d", ranks)
	case ranks%2 != 0:
		return fmt.Errorf("needs an even number of ranks, not %d", ranks)
	}
	if err := limitBuffers(max(s.memory(true), s.memory(false)), "lower -m, -W or -t"); err != nil || !s.tail {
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
	if s.traffic.reach != twoSided {
		if window, err = s.openWindow(ctx, j); err != nil {
			return err
		}
	}
	lanes, pairs := s.newLanes(j), j.world.Size()/2
	if j.sourceErr != nil {
		return j.sourceErr
	}
	lanes[0].remote = window
	if err := lanes[0].meet(ctx, 0); err != nil {
		return err
	}
	layout := s.layout(pairs)
	s.describe(&layout, idleTransports)
	writer, err := j.newWriter(ctx, layout, lanes[0].peer)
	if err != nil {
		return err
	}
	var twin *lane
	if s.socket {
		if twin, err = lanes[0].overSocket(ctx); err != nil {
			return err
		}
		defer twin.socket.Close()
	}
	ctx, lift := s.impose(ctx)
	defer lift()
	measure := func(size int) (outcome, error) {
		o, err := s.measure(ctx, j.world, lanes, size)
		if err == nil && twin != nil {
			o.Socket = new(outcome)
			*o.Socket, err = s.measure(ctx, j.world, []*lane{twin}, size)
			o.Fault = cmp.Or(o.Fault, o.Socket.Fault)
		}
		return o, err
	}
	return j.tabulate(ctx, writer, s.sizes.all(), measure, s.row)
}

// measure runs this rank's lanes at one size, at the same time as every other rank's.
func (s *sweep) measure(ctx context.Context, world *volley.Comm, lanes []*lane, size int) (outcome, error) {
	r := s.roundsFor(size)
	for _, l := range lanes {
		l.prepare(size, r)
	}
	runtime.GC() // so that the set-up's garbage is not collected in the timed part
	if err := world.Barrier(ctx); err != nil {
		return outcome{}, err
	}
	if err := runAll(ctx, lanes, r); err != nil {
		return outcome{}, err
	}
	// Ranks that are done wait here, so that their reports do not disturb those that are not.
	if err := world.Barrier(ctx); err != nil {
		return outcome{}, err
	}
	var outcomes []outcome
	for _, l := range lanes {
		outcomes = append(outcomes, l.outcome)
	}
	return merge(outcomes), nil
}

// runAll runs the lanes side by side. The first to fail stops the others.
func runAll(ctx context.Context, lanes []*lane, r rounds) error {
	if len(lanes) == 1 {
		return lanes[0].run(ctx, r)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var running sync.WaitGroup
	for _, l := range lanes {
		running.Go(func() {
			if err := l.run(ctx, r); err != nil {
				stop(err)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
