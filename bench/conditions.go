package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys"
)

// conditions make a ping-pong more like a real program's, and less like a benchmark's.
type conditions struct {
	liveContext bool
	heap        int // bytes of live heap that the garbage collector scans without pause
	silence     time.Duration
	idle        int // how many ranks, at the end of the job, only wait
	socket      bool
	style       style
}

// silentRounds are the default iterations, for every size, when -silence is set.
var silentRounds = rounds{2, 100}

func (c *conditions) declare(flags *flag.FlagSet) {
	flags.BoolVar(&c.liveContext, "live-context", false, "give every call a context that can be cancelled")
	define(flags, "gc", &c.heap, param.Size(1, maxSize),
		"keep each rank's collector running, over a live heap of `SIZE`")
	define(flags, "silence", &c.silence, param.Duration(time.Microsecond, time.Minute),
		fmt.Sprintf("be silent for `TIME` before each iteration; -i is then %d, and -x %d", silentRounds.timed, silentRounds.warmup))
	define(flags, "idle", &c.idle, param.Int(0, maxIdle), "add `N` ranks that connect to the pair, and then only wait")
	flags.BoolVar(&c.socket, "socket", false, "time the same ping-pong over a Unix socket too")
	define(flags, "style", &c.style, param.Choice(styles...),
		fmt.Sprintf("write the ping-pong in `STYLE`, one of %v (default %s)", styles, plainStyle))
}

func (c *conditions) validate(ranks int, sizes sizeRange) error {
	switch {
	case c.idle > 0 && ranks != 2+c.idle:
		return fmt.Errorf("needs 2 ranks and the %d idle, not %d in all", c.idle, ranks)
	case c.socket && sizes.least == 0:
		return errors.New("cannot send an empty message over a socket: start -m from 1")
	case c.socket && !c.style.suitsSocket():
		return fmt.Errorf("cannot time a socket in the style %s, which is made of volley's receives: leave out --socket or --style", c.style)
	}
	return nil
}

func (c *conditions) describe(l *report.Layout, idleTransports []string) {
	l.Conditions = report.Conditions{
		LiveContext: c.liveContext, GCHeap: c.heap, Silence: c.silence, Idle: c.idle, IdleTransports: idleTransports,
	}
	if !c.style.isPlain() {
		l.Style = string(c.style)
	}
	note := func(applies bool, text string) {
		if applies {
			l.Notes = append(l.Notes, text)
		}
	}
	note(l.Style != "", "Style: "+l.Style)
	note(c.liveContext, "Context: live")
	note(c.heap > 0, "Collector: busy with "+report.SizeText(c.heap))
	note(c.silence > 0, "Silence: "+c.silence.String())
	note(c.idle > 0, fmt.Sprintf("Idle peers: %d, over %s", c.idle, strings.Join(idleTransports, ", ")))
}

// apply returns the context for the timed calls, and keeps the garbage collector busy until stop is called.
func (c *conditions) apply(ctx context.Context) (_ context.Context, stop func()) {
	live, cancel := context.WithCancel(ctx)
	var collector sync.WaitGroup
	if c.heap > 0 {
		heap := newTree(c.heap / sys.Sizeof[tree]())
		collector.Go(func() {
			for live.Err() == nil {
				runtime.GC()
			}
			runtime.KeepAlive(heap)
		})
	}
	if c.liveContext {
		ctx = live
	}
	return ctx, func() {
		cancel()
		collector.Wait()
	}
}

// A tree is made of small objects with pointers, which cost the garbage collector most.
type tree struct {
	left, right *tree
	_           [48]byte
}

func newTree(nodes int) *tree {
	if nodes == 0 {
		return nil
	}
	return &tree{left: newTree((nodes - 1) / 2), right: newTree(nodes / 2)}
}

// settleTime lets idle ranks stop spinning.
const settleTime = 100 * time.Millisecond

// amongIdle makes ranks 0 and 1 call measure as a job of two, and passes it the transports that reach the other ranks.
// Each of those exchanges a message with both, and then waits in a receive until the end.
func (j *job) amongIdle(ctx context.Context, measure func(pair *job, transports []string) error) error {
	world := j.world
	pair := *j
	var err error
	pair.world, err = world.Split(ctx, min(world.Rank()/2, 1), 0)
	if err != nil {
		return err
	}
	if world.Rank() >= 2 {
		if _, err := greet(ctx, world, 0, 2); err != nil {
			return err
		}
		_, err := world.Recv(ctx, 0, collectTag, nil)
		return err
	}

	transports, err := greet(ctx, world, 2, world.Size())
	if err != nil {
		return err
	}
	time.Sleep(settleTime)
	if err := measure(&pair, transports); err != nil || world.Rank() != 0 {
		return err
	}
	for rank := 2; rank < world.Size(); rank++ {
		if err := world.Send(ctx, rank, collectTag, nil); err != nil {
			return err
		}
	}
	return nil
}

// greet exchanges a message with each rank from first up to end, and returns their transports.
func greet(ctx context.Context, c *volley.Comm, first, end int) ([]string, error) {
	var ranks []int
	for rank := first; rank < end; rank++ {
		if _, err := c.Sendrecv(ctx, rank, 0, nil, rank, 0, nil); err != nil {
			return nil, err
		}
		ranks = append(ranks, rank)
	}
	return transportsTo(c, ranks)
}
