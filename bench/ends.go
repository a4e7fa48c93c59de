package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/report"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/service"
)

const maxDuration = 24 * time.Hour

// A serviceMethod measures package service, between a server and a client in each other rank.
type serviceMethod interface {
	// newServer is a serverMaker.
	newServer(p *volley.Process, options ...service.Option) (*service.Server, error)
	// prepare readies one of that many clients. None sweeps until all are ready.
	prepare(ctx context.Context, client *service.Client, clients int) (report.Layout, error)
	// sweep measures each size. Every rank of j has a client, and only rank 0 has a writer.
	sweep(ctx context.Context, j *job, client *service.Client, writer *report.Writer) error
}

// ends holds the options that every serviceMethod has. The job's last rank is the server and the others are clients,
// unless listen or dial makes the job only one of the two ends.
type ends struct {
	duration, warmup, timeout time.Duration
	listen, dial              string
	flags                     *flag.FlagSet
}

// An endsUsage has a benchmark's words for what each end does, for its warm-up, and for what the timeout waits for.
type endsUsage struct{ server, client, warmup, left string }

func (e *ends) declare(flags *flag.FlagSet, usage endsUsage) {
	*e = ends{duration: time.Second, warmup: 100 * time.Millisecond, timeout: 5 * time.Second, flags: flags}
	define(flags, "duration", &e.duration, param.Duration(time.Millisecond, maxDuration), "measure each size for `TIME` (default 1s)")
	define(flags, "warmup", &e.warmup, param.Duration(0, maxDuration), "first "+usage.warmup+" for `TIME` (default 100ms)")
	define(flags, "timeout", &e.timeout, param.Duration(time.Millisecond, maxDuration),
		"wait `TIME` for the "+usage.left+" that are left after the duration, and for the server of --dial (default 5s)")
	define(flags, "listen", &e.listen, nonEmptyAddress,
		"only "+usage.server+", at `ADDRESS`, until interrupted: unix:PATH, or HOST:PORT with a secret\n"+
			"in "+secure.EnvSecret+" or in the file that "+secure.EnvSecretFile+" names")
	define(flags, "dial", &e.dial, nonEmptyAddress, "only "+usage.client+", to the server that listens at `ADDRESS`")
}

// nonEmptyAddress leaves the parsing to package service.
func nonEmptyAddress(text string) (string, error) {
	if text == "" {
		return "", errors.New("want unix:PATH or HOST:PORT")
	}
	return text, nil
}

// address returns that of --listen or --dial, and is empty if the job has both ends.
func (e *ends) address() string { return e.listen + e.dial }

// validate takes the names of the benchmark's own flags that mean nothing to a server.
func (e *ends) validate(ranks int, clientFlags ...string) error {
	switch misplaced := e.given(append(clientFlags, "duration", "warmup", "timeout", "format")...); {
	case e.listen == "":
	case e.dial != "":
		return errors.New("takes --listen or --dial, not both")
	case ranks != 1:
		return fmt.Errorf("--listen needs exactly 1 rank, not %d", ranks)
	case misplaced != "":
		return fmt.Errorf("--listen only serves: give -%s to the command that has --dial", misplaced)
	}
	return nil
}

func (e *ends) needRanks(ranks int) error {
	if e.address() != "" {
		return nil
	}
	return needTwoRanks(ranks)
}

// given returns the name of one of these flags that is on the command line, if any is.
func (e *ends) given(names ...string) (name string) {
	e.flags.Visit(func(f *flag.Flag) {
		if slices.Contains(names, f.Name) {
			name = f.Name
		}
	})
	return name
}

// runEnd runs this rank's end of m.
func (e *ends) runEnd(ctx context.Context, j *job, m serviceMethod) error {
	switch {
	case e.listen != "":
		return serveUntilSignal(ctx, j, e.listen, m.newServer)
	case e.dial != "":
		return e.useAddress(ctx, j, m)
	case j.world.Rank() == j.world.Size()-1:
		return serveJob(ctx, j, m.newServer)
	}
	return useLastRank(ctx, j, m)
}

func (e *ends) useAddress(ctx context.Context, j *job, m serviceMethod) error {
	options, err := secretOptions(e.dial)
	if err != nil {
		return err
	}
	client, err := dialEcho(ctx, j, e.dial, e.timeout, options...)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // it cannot fail
	writer, err := prepareClient(ctx, j, m, client, j.world.Size())
	if err != nil {
		return err
	}
	return m.sweep(ctx, j, client, writer)
}

// useLastRank is the other side of serveJob.
func useLastRank(ctx context.Context, j *job, m serviceMethod) error {
	server := j.world.Size() - 1
	client, err := dialRank(ctx, j, server)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // it cannot fail
	writer, err := prepareClient(ctx, j, m, client, server)
	if err != nil {
		return err
	}
	clients := *j
	clients.world, err = j.world.Split(ctx, clientsColor, 0)
	if err != nil {
		return err
	}
	if err := m.sweep(ctx, &clients, client, writer); err != nil || j.world.Rank() != 0 {
		return err
	}
	return j.world.Send(ctx, server, endTag, nil)
}

// prepareClient is collective, as newWriter is.
func prepareClient(ctx context.Context, j *job, m serviceMethod, client *service.Client, clients int) (*report.Writer, error) {
	layout, err := m.prepare(ctx, client, clients)
	if err != nil {
		return nil, err
	}
	return j.newWriterOver(ctx, layout, transportOf(client))
}

// transportOf returns none for a client that is between connections.
func transportOf(client *service.Client) []string {
	if name := client.Transport(); name != "" {
		return []string{name}
	}
	return nil
}
