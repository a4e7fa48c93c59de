package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/volley/volley/cmd/volley/internal/trace"
	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/param"
)

const traceUsage = `usage: volley trace [--output FILE] [flags of volley run] -n N PROGRAM [ARGS]...
       volley trace [--output FILE] [--timeout TIME] --pid PID[,PID]...

Reports what delayed each rank on this host: waits for a CPU and who had it, preemptions,
migrations, page faults, system calls and TCP retransmits.

  --output FILE   write the report to FILE, not to standard error
  --pid LIST      attach to running processes, until they exit, or an interrupt or --timeout

It needs Linux 6.1 with BTF, and root or CAP_BPF and CAP_PERFMON.

Examples:
  sudo volley trace -n 2 --bind-to core ./app
  sudo volley trace --timeout 10 --pid "$(pidof app)"   # ranks that are already running
`

// maxPID is Linux's PID_MAX_LIMIT.
const maxPID = 1 << 22

// A traceRequest is a checked command line. It has pids or a job.
type traceRequest struct {
	runRequest
	pids   []int
	output string
}

func traceCommand(args []string) int {
	request, err := parseTrace(args, os.Stderr)
	if err != nil {
		return explain("trace", traceUsage, err)
	}
	request.Stdin, request.Stdout, request.Stderr = os.Stdin, os.Stdout, os.Stderr
	run := request.traceJob
	if request.pids != nil {
		run = request.tracePIDs
	} else if request.dryRun {
		run = dryRun
	}
	status, err := run(context.Background(), request.Job)
	if err != nil {
		printError("trace", err)
		return cmp.Or(status, 1)
	}
	return status
}

func parseTrace(args []string, warnings io.Writer) (r traceRequest, err error) {
	attaching := false
	r.runRequest, err = parseRun(args, warnings, func(flags *flag.FlagSet) {
		flags.StringVar(&r.output, "output", "", "")
		flags.Func("pid", "", func(string) error {
			attaching = true
			return nil
		})
	})
	if !attaching {
		return r, err
	}
	r = traceRequest{}
	flags := newFlags()
	flags.StringVar(&r.output, "output", "", "")
	flags.Func("timeout", "", setTime(&r.Timeout))
	flags.Func("pid", "", r.addPIDs)
	if err := flags.Parse(args); err != nil {
		return r, fmt.Errorf("with --pid: %w", err)
	}
	if flags.NArg() > 0 {
		return r, fmt.Errorf("--pid takes no program, and one list with commas, so %q is left over", flags.Arg(0))
	}
	return r, nil
}

// addPIDs accepts commas or white space, and so the output of pgrep and pidof.
func (r *traceRequest) addPIDs(list string) error {
	words := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(words) == 0 {
		return errors.New("want a process id")
	}
	for _, word := range words {
		pid, err := param.Int(1, maxPID)(word)
		if err != nil {
			return err
		}
		if !slices.Contains(r.pids, pid) {
			r.pids = append(r.pids, pid)
		}
	}
	return nil
}

func (r traceRequest) tracePIDs(ctx context.Context, job launch.Job) (status int, err error) {
	tracer, err := trace.Attach(r.pids)
	if err != nil {
		return 0, err
	}
	var targets []trace.Target
	for _, pid := range r.pids {
		targets = append(targets, trace.Target{Name: fmt.Sprint("pid ", pid), PID: pid})
	}
	return 0, r.reportOn(tracer, func() ([]trace.Target, []string) {
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		if job.Timeout > 0 {
			defer time.AfterFunc(job.Timeout, stop).Stop()
		}
		fmt.Fprintln(job.Stderr, "volley trace: attached; interrupt for the report")
		tracer.Wait(ctx)
		return targets, nil
	})
}

// reportOn prints what tracer sees during work, and closes it. If the output file cannot be created, work is not run.
func (r traceRequest) reportOn(tracer *trace.Tracer, work func() (targets []trace.Target, gaps []string)) (err error) {
	defer tracer.Close()
	out := os.Stderr
	if r.output != "" {
		out, err = os.Create(r.output)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, out.Close()) }()
	}
	targets, gaps := work()
	if len(targets) == 0 {
		return nil // no rank started, and the launcher says why
	}
	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not replace the job's exit status
	report, err := tracer.Stop(targets)
	if err != nil {
		return err
	}
	report.Gaps = append(report.Gaps, gaps...)
	return report.Print(out)
}

const traceElsewhere = "run `volley trace --pid` there"

func (r traceRequest) traceJob(ctx context.Context, job launch.Job) (status int, err error) {
	hosts, err := job.Place(ctx)
	if err != nil {
		return launch.StatusUsage, err
	}
	if !slices.ContainsFunc(hosts, func(h placement.Host) bool { return h.Local }) {
		return launch.StatusUsage, errors.New("only ranks on this host are traced, and all would run on others; " + traceElsewhere)
	}
	tracer, err := trace.ForJob()
	if err != nil {
		return 0, err
	}
	var jobErr error
	err = r.reportOn(tracer, func() ([]trace.Target, []string) {
		seen := rankTable{}
		job.Watch = func(p launch.Process) { seen[rankID{p.Job, p.Rank}] = p }
		status, jobErr = r.start(ctx, job)
		return seen.targets()
	})
	return status, errors.Join(jobErr, err)
}

// A rankTable holds the launcher's latest report of each rank.
type rankTable map[rankID]launch.Process

type rankID struct{ job, rank int }

// targets returns the ranks on this host, and a note about any others.
func (r rankTable) targets() (targets []trace.Target, gaps []string) {
	var remote []launch.Process
	for _, p := range slices.SortedFunc(maps.Values(r), func(a, b launch.Process) int {
		return cmp.Or(cmp.Compare(a.Job, b.Job), cmp.Compare(a.Rank, b.Rank))
	}) {
		if p.Local {
			targets = append(targets, trace.Target{Name: rankName(p), PID: p.PID, InnerPID: p.InnerPID})
		} else {
			remote = append(remote, p)
		}
	}
	if len(remote) > 0 {
		gaps = append(gaps, fmt.Sprintf("ranks on other hosts are not traced (%d of %d, such as %s on %s); %s",
			len(remote), len(r), rankName(remote[0]), remote[0].Host, traceElsewhere))
	}
	return targets, gaps
}

func rankName(p launch.Process) string {
	if p.Job > 0 {
		return fmt.Sprintf("job %d rank %d", p.Job, p.Rank)
	}
	return fmt.Sprint("rank ", p.Rank)
}
