package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/volley/volley/bench"
	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/modex"
)

const benchUsage = `usage: volley bench NAME [flags]
       volley bench check [flags]
       volley bench plot -o PICTURE RUN...

%s
A benchmark starts its own ranks, unless a launcher already has.
"volley bench NAME -h" lists its flags, and "volley bench plot -h" those for drawing runs.
"volley bench check" tests the link between every two hosts.

Examples:
  volley bench latency                           # two ranks, 1 B to 4 MiB
  volley bench latency -m 8:8 -z --bind-to core  # one size, with percentiles
  volley bench call -m 64:64 --rate 100000       # calls to a service, at a fixed rate
  volley bench topic -m 64:64 -n 5               # one publisher and four subscribers
  volley bench allreduce -n 8 --format json > run.json
  volley bench plot -o run.svg run.json
  volley run --host a,b -n 2 volley bench bw     # between two hosts
`

const benchmarkUsage = `usage: volley bench %[1]s [flags]

%[2]s
OSU's spellings of these are taken too, such as --message-size, --iterations and -m8:8.

Examples:
  volley bench %[1]s
  volley bench %[1]s --param btl=tcp --format json > tcp.json
`

// moreExamples follow benchmarkUsage, for the benchmarks that have them.
var moreExamples = map[string]string{
	"call": `  volley bench call -m 64:64 --rate 100000 --callers 8 --duration 10s
  volley run --host a,b -n 2 volley bench call  # the last rank serves
  volley bench call --listen unix:echo.sock &   # or as two commands
  volley bench call --dial unix:echo.sock
`,
	"topic": `  volley bench topic -m 64:64 -n 5 --subscriptions 64 --policy lossy
  volley bench topic --latency -z                # beside "volley bench latency"
  volley run --host a,b -n 2 volley bench topic  # the last rank publishes
  volley bench topic --listen unix:feed.sock &   # or as two commands
  volley bench topic --dial unix:feed.sock
`,
}

// A benchRequest is a checked command line.
type benchRequest struct {
	benchmark *bench.Benchmark
	benchJob
}

// A benchJob is what the command line says of the ranks.
type benchJob struct {
	ranks  int               // 0 if -n was not given
	params map[string]string // set by flag or in the environment
	job    launch.Job        // the job to start if there is no launcher; launch fills in the program's path
}

func benchCommand(args []string) int {
	if len(args) == 0 {
		fmt.Fprintf(os.Stderr, benchUsage, bench.List())
		return launch.StatusUsage
	}
	if slices.Contains([]string{"-h", "-help", "--help"}, args[0]) {
		fmt.Printf(benchUsage, bench.List())
		return 0
	}
	if args[0] == "plot" {
		return plotCommand(args[1:])
	}
	if args[0] == "check" {
		return checkCommand(args[1:])
	}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	benchmark, err := bench.New(args[0], flags)
	if err != nil {
		printError("bench", err)
		fmt.Fprintf(os.Stderr, benchUsage, bench.List())
		return launch.StatusUsage
	}
	request, err := parseBench(benchmark, flags, args[1:])
	if err != nil {
		var list strings.Builder
		flags.SetOutput(&list)
		flags.PrintDefaults()
		return explain("bench "+args[0], fmt.Sprintf(benchmarkUsage, args[0], &list)+moreExamples[args[0]], err)
	}
	status, err := request.run(context.Background())
	printError("bench", err)
	return status
}

// parseBench adds the flags about the job to the benchmark's own, and reads them all.
func parseBench(benchmark *bench.Benchmark, flags *flag.FlagSet, args []string) (benchRequest, error) {
	r := benchRequest{benchmark: benchmark}
	var params paramFlag
	var idleTCP int
	defaultRanks, needsFT := benchmark.Defaults()
	if needsFT && !modex.Launched() {
		_ = params.Set("ft=on") // it is well formed
	}
	r.declare(flags, defaultRanks, &params)
	if flags.Lookup("idle") != nil {
		flags.Func("idle-tcp", "add `N` idle ranks that have only TCP", param.Into(&idleTCP, param.Int(0, launch.MaxRanks)))
	}
	if err := benchmark.Parse(flags, args); err != nil {
		return r, err
	}

	if err := r.resolve(params); err != nil {
		return r, err
	}
	if benchmark.OneEnd() && r.job.Bind != launch.BindNone {
		return r, errors.New("--bind-to would give both ends the same CPUs; with --listen or --dial, use taskset")
	}
	if !modex.Launched() {
		return r, r.plan(flags, idleTCP)
	}
	if idleTCP > 0 {
		return r, errors.New("--idle-tcp starts ranks; under a launcher use --idle, and give the last ranks --param btl=tcp")
	}
	return r, nil
}

// declare adds the flags about the job.
func (r *benchJob) declare(flags *flag.FlagSet, defaultRanks int, params *paramFlag) {
	flags.Func("n", fmt.Sprintf("start `N` ranks (default %d)", defaultRanks), param.Into(&r.ranks, param.Int(1, launch.MaxRanks)))
	flags.Var(&r.job.Bind, "bind-to", "bind ranks to CPUs: `none|core|share` (default none)")
	flags.Func("param", "set a parameter, as `NAME=VALUE`; \"volley info\" lists them", params.Set)
}

// resolve checks those flags, and passes the parameters to the job.
func (r *benchJob) resolve(params paramFlag) (err error) {
	r.job.Env, err = params.environ()
	if err != nil {
		return err
	}
	r.params, err = paramsSet(append(os.Environ(), r.job.Env...))
	if err != nil {
		return err
	}
	if modex.Launched() {
		_, unknown, _ := param.Resolve(params...) // Init will not see these
		warnOf(param.Unreported(unknown, os.Environ()), os.Stderr)
		if r.job.Bind != launch.BindNone {
			return errors.New("--bind-to is for the launcher that started this rank")
		}
		return nil
	}
	r.job.Env = warnOfUnknownParams(r.job.Env, os.Stderr)
	return shareParams(&r.job)
}

// plan sets the job's programs: this command again, with the benchmark's own flags.
func (r *benchRequest) plan(flags *flag.FlagSet, idleTCP int) error {
	if idleTCP > 0 {
		idle, _ := strconv.Atoi(flags.Lookup("idle").Value.String()) // unset is 0
		if err := flags.Set("idle", strconv.Itoa(idle+idleTCP)); err != nil {
			return fmt.Errorf("--idle and --idle-tcp together: %w", err)
		}
	}
	args := []string{"bench", flags.Name()}
	flags.Visit(func(f *flag.Flag) {
		if !slices.Contains([]string{"n", "bind-to", "param", "idle-tcp"}, f.Name) {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	ranks, _ := r.benchmark.Defaults()
	ranks = cmp.Or(r.ranks, ranks)
	r.job.Programs = []launch.Program{{N: ranks - idleTCP, Args: args}}
	if idleTCP > 0 {
		r.job.Programs = append(r.job.Programs, launch.Program{N: idleTCP, Args: append(slices.Clip(args), "-param=btl=tcp")})
	}
	return r.benchmark.Validate(ranks)
}

// paramsSet returns the value of each known parameter that environ mentions.
func paramsSet(environ []string) (map[string]string, error) {
	settings := param.FromEnviron(environ)
	values, unknown, err := resolveParams(settings)
	set := map[string]string{}
	for _, s := range settings {
		if name := strings.ToLower(s.Name); !slices.Contains(unknown, name) {
			set[name] = values.Text(name)
		}
	}
	return set, err
}

// run runs one rank if a launcher started this process, or if one is all that it takes. Otherwise it launches this
// program as the ranks.
func (r benchRequest) run(ctx context.Context) (status int, err error) {
	switch {
	case modex.Launched():
	case r.benchmark.OneEnd() && r.ranks <= 1:
		if err := r.adoptEnv(); err != nil {
			return 1, err
		}
	default:
		return r.launch(ctx)
	}
	if err := r.benchmark.Run(ctx, r.ranks, r.params, os.Stdout); err != nil {
		return 1, err
	}
	return 0, nil
}

// adoptEnv gives this process the variables that its ranks would have had.
func (r benchJob) adoptEnv() error {
	for _, entry := range r.job.Env {
		name, value, _ := strings.Cut(entry, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// launch starts this program as the ranks.
func (r benchJob) launch(ctx context.Context) (status int, err error) {
	for i := range r.job.Programs {
		r.job.Programs[i].Path, err = os.Executable()
		if err != nil {
			return 1, err
		}
	}
	r.job.Stdout, r.job.Stderr = os.Stdout, os.Stderr
	if columns, ok := sys.TerminalWidth(); ok && os.Getenv("TERM") != "dumb" {
		display := bench.NewDisplay(os.Stderr, cmp.Or(columns, 80))
		stdout, stderr := display.Filter(os.Stdout), display.Filter(os.Stderr)
		defer stdout.Close()
		defer stderr.Close()
		r.job.Stdout, r.job.Stderr, r.job.Env = stdout, stderr, append(r.job.Env, bench.ProgressEnv+"=on")
	}
	return launch.Run(ctx, r.job)
}
