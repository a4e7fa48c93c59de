package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley/bench/internal/load"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/service"
)

const (
	maxCallSize = 64 << 20 // package service's default
	maxRate     = 1_000_000_000
	maxCallTime = 24 * time.Hour
)

// calls measures calls through package service. The job's last rank serves and the others call, unless listen or dial
// makes the job only one of the two ends.
type calls struct {
	sizes                     sizeRange
	rate, callers             int
	duration, warmup, timeout time.Duration
	check                     bool

	listen, dial string
	flags        *flag.FlagSet
}

func (c *calls) declare(flags *flag.FlagSet) {
	*c = calls{callers: 1, duration: time.Second, warmup: 100 * time.Millisecond, timeout: 5 * time.Second, flags: flags}
	c.sizes.declare(flags, sizeRange{1, 4 << 10})
	define(flags, "rate", &c.rate, param.Int(0, maxRate),
		"have `N` calls due each second, over all ranks (default 0: a closed loop, in which each call follows the last)")
	define(flags, "callers", &c.callers, param.Int(1, maxGoroutines), "call from `N` goroutines in each calling rank (default 1)")
	define(flags, "duration", &c.duration, param.Duration(time.Millisecond, maxCallTime), "measure each size for `TIME` (default 1s)")
	define(flags, "warmup", &c.warmup, param.Duration(0, maxCallTime), "first call in a closed loop for `TIME` (default 100ms)")
	define(flags, "timeout", &c.timeout, param.Duration(time.Millisecond, maxCallTime),
		"wait `TIME` for the calls that are left after the duration, and for the server of --dial (default 5s)")
	flags.BoolVar(&c.check, "c", false, "give each request wholly new content, and not only its first 8 bytes")
	define(flags, "listen", &c.listen, nonEmptyAddress, "only serve, at `ADDRESS`, until interrupted: unix:PATH, or HOST:PORT with a secret\n"+
		"in "+secure.EnvSecret+" or in the file that "+secure.EnvSecretFile+" names")
	define(flags, "dial", &c.dial, nonEmptyAddress, "only call, to the server that listens at `ADDRESS`")
}

// nonEmptyAddress leaves the parsing to package service.
func nonEmptyAddress(text string) (string, error) {
	if text == "" {
		return "", errors.New("want unix:PATH or HOST:PORT")
	}
	return text, nil
}

// address returns that of --listen or --dial, and is empty if the job has both ends.
func (c *calls) address() string { return c.listen + c.dial }

func (c *calls) validate(ranks int) error {
	switch largest := c.sizes.largest(); {
	case c.listen != "" && c.dial != "":
		return errors.New("takes --listen or --dial, not both")
	case c.listen != "" && ranks != 1:
		return fmt.Errorf("--listen needs exactly 1 rank, not %d", ranks)
	case c.listen != "" && c.callersFlag() != "":
		return fmt.Errorf("--listen only serves: give -%s to the command that has --dial", c.callersFlag())
	case largest > maxCallSize:
		return fmt.Errorf("takes sizes up to %s: lower -m", report.SizeText(maxCallSize))
	case 2*largest*c.callers > maxBuffers:
		return limitBuffers(2*largest*c.callers, "lower -m or --callers")
	case c.address() == "":
		return needTwoRanks(ranks)
	}
	return nil
}

// callersFlag returns the name of a flag that was given and means nothing to a server, if there is one.
func (c *calls) callersFlag() (name string) {
	c.flags.Visit(func(f *flag.Flag) {
		if slices.Contains([]string{"m", "rate", "callers", "duration", "warmup", "timeout", "c", "format"}, f.Name) {
			name = f.Name
		}
	})
	return name
}

func (c *calls) run(ctx context.Context, j *job) error {
	switch {
	case c.listen != "":
		return serveUntilSignal(ctx, j, c.listen)
	case c.dial != "":
		return c.callAddress(ctx, j)
	case j.world.Rank() == j.world.Size()-1:
		return serveJob(ctx, j)
	}
	return c.callLastRank(ctx, j)
}

func (c *calls) callAddress(ctx context.Context, j *job) error {
	options, err := secretOptions(c.dial)
	if err != nil {
		return err
	}
	client, err := dialEcho(ctx, j.process, c.dial, c.timeout, options...)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // it cannot fail
	writer, err := j.newWriterOver(ctx, c.layout(j.world.Size()), transportOf(client))
	if err != nil {
		return err
	}
	return c.sweep(ctx, j, client, writer)
}

// callLastRank is the other side of serveJob.
func (c *calls) callLastRank(ctx context.Context, j *job) error {
	server := j.world.Size() - 1
	client, err := dialRank(ctx, j, server)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // it cannot fail
	writer, err := j.newWriterOver(ctx, c.layout(server), transportOf(client))
	if err != nil {
		return err
	}
	callers := *j
	callers.world, err = j.world.Split(ctx, callersColor, 0)
	if err != nil {
		return err
	}
	if err := c.sweep(ctx, &callers, client, writer); err != nil || j.world.Rank() != 0 {
		return err
	}
	return j.world.Send(ctx, server, endTag, nil)
}

// transportOf returns none for a client that is between connections.
func transportOf(client *service.Client) []string {
	if name := client.Transport(); name != "" {
		return []string{name}
	}
	return nil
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
