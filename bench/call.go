package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/internal/load"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/service"
)

const (
	maxCallSize = 64 << 20 // package service's default
	maxRate     = 1_000_000_000
)

// calls measures calls through package service.
type calls struct {
	sizes         sizeRange
	rate, callers int
	check         bool
	ends
}

func (c *calls) declare(flags *flag.FlagSet) {
	c.callers = 1
	c.sizes.declare(flags, sizeRange{1, 4 << 10})
	define(flags, "rate", &c.rate, param.Int(0, maxRate),
		"have `N` calls due each second, over all ranks (default 0: a closed loop, in which each call follows the last)")
	define(flags, "callers", &c.callers, param.Int(1, maxGoroutines), "call from `N` goroutines in each calling rank (default 1)")
	flags.BoolVar(&c.check, "c", false, "give each request wholly new content, and not only its first 8 bytes")
	c.ends.declare(flags, endsUsage{server: "serve", client: "call", warmup: "call in a closed loop", left: "calls"})
}

func (c *calls) validate(ranks int) error {
	if err := c.ends.validate(ranks, "m", "rate", "callers", "c"); err != nil {
		return err
	}
	if c.sizes.largest() > maxCallSize {
		return fmt.Errorf("takes sizes up to %s: lower -m", report.SizeText(maxCallSize))
	}
	if err := limitBuffers(2*c.sizes.largest()*c.callers, "lower -m or --callers"); err != nil {
		return err
	}
	return c.needRanks(ranks)
}

func (c *calls) run(ctx context.Context, j *job) error { return c.runEnd(ctx, j, c) }

func (c *calls) newServer(p *volley.Process, options ...service.Option) (*service.Server, error) {
	return newEchoServer(p, options...), nil
}

func (c *calls) prepare(_ context.Context, _ *service.Client, clients int) (report.Layout, error) {
	return c.layout(clients), nil
}

// A callOutcome is what one rank, or all, saw at one size.
type callOutcome struct {
	*load.Result
	Warmup     int      // calls
	Transports []string // at the end
}

// sweep measures each size. Every rank of j calls. It goes on after calls fail, and returns that error at the end.
func (c *calls) sweep(ctx context.Context, j *job, client *service.Client, writer *report.Writer) error {
	spinner, err := load.NewSpinner()
	if err != nil {
		return err
	}
	defer spinner.Close()
	var failure error
	sizes := c.sizes.all()
	for done, size := range sizes {
		j.announce(done, len(sizes), report.SizeText(size))
		mine, err := c.measure(ctx, j, client, spinner, size)
		if err != nil {
			return err
		}
		all, err := collect(ctx, j.world, mine)
		if err != nil {
			return err
		}
		if writer == nil {
			continue
		}
		total := mergeCalls(all)
		if total.Failed > 0 && failure == nil {
			failure = fmt.Errorf("at %s, %s", report.SizeText(size), total.failures())
		}
		if err := j.addRow(writer, c.row(size, total, writer.Transports())); err != nil {
			return err
		}
	}
	if writer == nil {
		return nil
	}
	return errors.Join(writer.Finish(), failure)
}

func (c *calls) measure(ctx context.Context, j *job, client *service.Client, spinner *load.Spinner, size int) (o callOutcome, err error) {
	callers := make([]load.Caller, c.callers)
	for i := range callers {
		callers[i] = newEchoCaller(client, j.world.Rank()*c.callers+i, size, c.check)
	}
	warmup, err := load.Generator{Schedule: load.Schedule{Duration: c.warmup}, Timeout: c.timeout}.Run(ctx, callers)
	if err != nil {
		return o, err
	}
	generator := load.Generator{
		Schedule: load.Schedule{Rate: c.rate, Duration: c.duration, Share: j.world.Rank(), Shares: j.world.Size()},
		Timeout:  c.timeout, Wait: spinner.Wait,
	}
	err = j.together(ctx, func() (err error) {
		o.Result, err = generator.Run(ctx, callers)
		return err
	})
	if err != nil {
		return o, err
	}
	if warmup.Wrong != "" {
		return o, fmt.Errorf("in the warm-up, %s", warmup.Wrong)
	}
	o.Warmup, o.Transports = warmup.Latency.Total, transportOf(client)
	return o, nil
}
