package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/bench/check"
	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/secure"
	"github.com/volley/volley/modex"
)

const checkUsage = `usage: volley bench check [flags]

Sends checked data between every two hosts of a job, and names the hosts and pairs that are slow,
wrong or out of reach, or have fallen back to TCP. The exit status is 1 if there is any.
Without a launcher it starts its own ranks, and so checks only this host.

  --json FILE          also write the results as JSON; - is standard output, in place of the table
  --heatmap FILE       also draw each pair's bandwidth, in a file whose name ends in .svg or .png
  --slow PERCENT       a pair is slow under this share of the typical bandwidth; 0 is never (default 60)
  -n N                 start N ranks (default 2)
  --bind-to MODE       bind them to CPUs: none (default), core or share
  --param NAME=VALUE   set a parameter; "volley info" lists them

Examples:
  volley run --host a,b,c,d -n 4 volley bench check
  srun --mpi=pmi2 -N 64 volley bench check --json check.json --heatmap check.svg
`

const (
	checkRanks = 2
	// checkShutdownLimit keeps a rank from waiting for ever for a peer that has stopped.
	checkShutdownLimit = 10 * time.Second
)

// A checkRequest is a checked command line.
type checkRequest struct {
	benchJob
	checkOutputs
	options check.Options
}

func checkCommand(args []string) int {
	request, err := parseCheck(args)
	if err != nil {
		return explain("bench check", checkUsage, err)
	}
	run := request.launch
	if modex.Launched() {
		run = request.runRank
	} else {
		warnOfUncheckedHosts(os.Stderr)
	}
	status, err := run(context.Background())
	printError("bench check", withoutPrefix(err))
	return status
}

func parseCheck(args []string) (checkRequest, error) {
	r := checkRequest{options: check.Options{SlowPercent: 60}}
	var params paramFlag
	flags := newFlags()
	r.declare(flags, checkRanks, &params)
	flags.StringVar(&r.json, "json", "", "")
	flags.StringVar(&r.heatmap, "heatmap", "", "")
	flags.Func("slow", "", param.Into(&r.options.SlowPercent, param.Int(0, 99)))
	if err := parseOnlyFlags(flags, args); err != nil {
		return r, err
	}
	if r.ranks == 1 {
		return r, errors.New("-n must be at least 2")
	}
	if err := r.checkNames(); err != nil {
		return r, err
	}
	if err := r.resolve(params); err != nil {
		return r, err
	}
	if modex.Launched() {
		return r, r.readParams()
	}
	r.job.Programs = []launch.Program{{N: cmp.Or(r.ranks, checkRanks), Args: []string{
		"bench", "check", "-json=" + r.json, "-heatmap=" + r.heatmap, "-slow=" + strconv.Itoa(r.options.SlowPercent),
	}}}
	return r, r.checkWritable()
}

// readParams sets the options that follow from parameters.
func (r *checkRequest) readParams() error {
	values, _, err := resolveParams(param.FromEnviron(append(os.Environ(), r.job.Env...)))
	if err != nil {
		return err
	}
	transports, _ := param.ParseFilter(values.Text("btl")) // it has been checked
	r.options.AvoidsRDMA = !transports.Allows("verbs") || secure.PolicyOf(values) == secure.On
	r.options.FailureTimeout, err = failureTimeout(values)
	return err
}

func (r checkRequest) runRank(ctx context.Context) (status int, err error) {
	var options []volley.Option
	for name, value := range r.params {
		options = append(options, volley.WithParam(name, value))
	}
	p, err := volley.Init(ctx, options...)
	if err != nil {
		return 1, err
	}
	if p.World().Rank() == 0 {
		if err := r.checkJob(p.World().Size()); err != nil {
			p.Abort(launch.StatusUsage, "volley bench check: "+err.Error())
		}
	}
	// A launcher sends SIGTERM when a rank has died, and what is known by then is still worth a report.
	interruptible, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	r.options.Log = os.Stdout
	if r.json == standardOutput {
		r.options.Log = os.Stderr
	}
	report, err := check.Run(interruptible, p, r.options)
	if errors.Is(err, context.Canceled) {
		return 1, nil // another rank has the report, or the launcher says why there is none
	}
	if report != nil {
		err = r.write(report)
	}
	if err != nil || report != nil && !report.Passed {
		status = 1
	}
	if report != nil && report.MayHang() && !report.Interrupted {
		printError("bench check", err)
		p.Abort(status, "the check found faults")
	}
	closing, cancel := context.WithTimeout(interruptible, checkShutdownLimit)
	defer cancel()
	_ = p.Shutdown(closing) // the report has any link that fails here
	return status, err
}

// checkJob is for rank 0, since the files need to be writable only on its host.
func (r checkRequest) checkJob(size int) error {
	switch {
	case r.ranks != 0 && r.ranks != size:
		return fmt.Errorf("-n is %d, but the launcher started %d", r.ranks, size)
	case size < checkRanks:
		return errors.New("it needs at least 2 ranks; start one or more on each host")
	}
	return r.checkWritable()
}
