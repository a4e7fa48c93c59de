package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/registry"
)

const runUsage = `usage: volley run [flags] -n N PROGRAM [ARGS] [: -n N PROGRAM [ARGS]]...

  -n, -np N             start N ranks of the program that follows
  --bind-to MODE        none (default), core (one physical core each) or share (an even share)
  --ft                  go on when a rank or a host is lost; the same as --param ft=on
  --param NAME=VALUE    set a parameter in every rank; "volley info" lists them
  -x NAME[=VALUE]       set a variable in every rank, or pass it on
  --server file:PATH    share the registry of the "volley server" that wrote PATH
  --tag-output          start each line of output with its rank
  --timeout TIME        end the job after TIME: seconds, or with a unit, as in 500ms or 2h;
                        the ranks first say what they wait for, as they do on SIGQUIT
  --grace TIME          time from asking ranks to end until killing them (default %v)
  --wdir DIR            run the ranks in DIR
  --wait-for-debugger   hold the ranks in Init, and print their hosts and pids
  --dry-run             print where each rank would run, and start nothing

  --host LIST           the hosts to use, as [user@]host[:slots],...
  --hostfile FILE       the same, one a line, as Open MPI or Hydra spells them
  --map-by ORDER        slot (default: fill each host in turn) or node (one rank on each in turn)
  --launch-agent WORDS  the command that reaches another host (default ssh)
  --launch-timeout TIME how long a host may take to be ready (default %v)
  --preload-binary      copy volley and the programs to the other hosts

Examples:
  volley run -n 4 ./app
  volley run -n 2 --bind-to core --param wait=spin ./app   # for the lowest latency
  volley run --ft -n 1 ./master : -n 8 ./worker            # two programs; survive a lost rank
  volley run --host a:4,b:4 --preload-binary -n 8 ./app    # two hosts, over ssh
`

// A runRequest is a checked command line.
type runRequest struct {
	launch.Job
	dryRun bool
	server *registry.URI
}

func runCommand(args []string) int {
	request, err := parseRun(args, os.Stderr)
	if err != nil {
		return explain("run", fmt.Sprintf(runUsage, launch.DefaultGrace, launch.DefaultLaunchTimeout), err)
	}
	request.Stdin, request.Stdout, request.Stderr = os.Stdin, os.Stdout, os.Stderr
	run := request.start
	if request.dryRun {
		run = dryRun
	}
	status, err := run(context.Background(), request.Job)
	if err != nil {
		fmt.Fprintf(os.Stderr, "volley run: %v\n%s", err, adviseOnPrograms(request.Job))
	}
	return status
}

// adviseOnPrograms returns a hint if a program of the job is a local file that cannot be run by the name given.
func adviseOnPrograms(job launch.Job) string {
	for _, program := range job.Programs {
		file, err := os.Stat(filepath.Join(job.Dir, program.Path))
		if _, refusal := exec.LookPath(program.Path); refusal == nil || err != nil {
			continue
		}
		if file.IsDir() || filepath.Ext(program.Path) == ".go" {
			return fmt.Sprintf("If %q is Go source, build it first, or put `go run` before it.\n", program.Path)
		}
		if !strings.Contains(program.Path, "/") {
			return fmt.Sprintf("To run the one in the working directory, write %q.\n", "./"+program.Path)
		}
	}
	return ""
}

// parseRun reads the arguments of `volley run`, with any flags that another command adds to them.
func parseRun(args []string, warnings io.Writer, additions ...func(*flag.FlagSet)) (runRequest, error) {
	var (
		job       runRequest
		params    paramFlag
		variables variableFlag
		server    *string
	)
	flags := newFlags()
	flags.Var(&job.Bind, "bind-to", "")
	flags.Func("param", "", params.Set)
	flags.BoolFunc("ft", "", func(text string) error { return params.Set("ft=" + text) })
	flags.Func("x", "", variables.Set)
	flags.BoolVar(&job.TagOutput, "tag-output", false, "")
	flags.Func("timeout", "", setTime(&job.Timeout))
	flags.Func("grace", "", setTime(&job.Grace))
	flags.StringVar(&job.Dir, "wdir", "", "")
	flags.BoolVar(&job.WaitForDebugger, "wait-for-debugger", false, "")
	flags.BoolVar(&job.dryRun, "dry-run", false, "")
	flags.Func("server", "", func(text string) error {
		server = &text
		return nil
	})
	addHostFlags(flags, &job.Job)
	for _, add := range additions {
		add(flags)
	}

	for more := true; more; flags = lateFlags(flags) {
		program, rest, err := parseProgram(flags, args)
		if err != nil {
			return runRequest{}, err
		}
		job.Programs = append(job.Programs, program)
		more = len(rest) > 0
		if more {
			args = rest[1:]
		}
	}
	settings, err := params.environ()
	job.Env = warnOfUnknownParams(append(variables.environ(warnings), settings...), warnings)
	if err == nil {
		err = shareParams(&job.Job)
	}
	if err == nil {
		job.server, err = findServer(server, job.Env)
	}
	return job, err
}

// parseProgram reads flags, a program and its arguments. The rest is empty or starts with ":".
func parseProgram(flags *flag.FlagSet, args []string) (program launch.Program, rest []string, err error) {
	for _, name := range rankCountFlags {
		flags.Func(name, "", param.Into(&program.N, param.Int(1, launch.MaxJobRanks)))
	}
	if err := flags.Parse(args); err != nil {
		return launch.Program{}, nil, err
	}
	words := flags.Args()
	if colon := slices.Index(words, ":"); colon >= 0 {
		words, rest = words[:colon], words[colon:]
	}
	if len(words) == 0 {
		return launch.Program{}, nil, errors.New("a program to run is missing")
	}
	if program.N == 0 {
		return launch.Program{}, nil, fmt.Errorf("put -n and the number of ranks before %q", words[0])
	}
	program.Path, program.Args = words[0], words[1:]
	return program, rest, nil
}

var rankCountFlags = []string{"n", "np"}

// lateFlags returns the flags for a program after the first. A flag for the whole job is an error there.
func lateFlags(earlier *flag.FlagSet) *flag.FlagSet {
	late := newFlags()
	earlier.VisitAll(func(f *flag.Flag) {
		if !slices.Contains(rankCountFlags, f.Name) {
			late.Func(f.Name, "", func(string) error {
				return errors.New("this flag is for the whole job, and goes before the first program")
			})
		}
	})
	return late
}

// dryRun prints a line for each rank, host by host.
func dryRun(ctx context.Context, job launch.Job) (status int, err error) {
	hosts, err := job.Place(ctx)
	if err != nil {
		return launch.StatusUsage, err
	}
	out, programOf := bufio.NewWriter(job.Stdout), job.ProgramOf()
	for _, host := range hosts {
		where := host.Login()
		if host.Local {
			where += " (this host)"
		}
		for _, rank := range host.Ranks {
			fmt.Fprintf(out, "rank %d on %s: %q\n", rank, where, job.Programs[programOf[rank]].Path)
		}
	}
	if err := out.Flush(); err != nil {
		return 1, err
	}
	return 0, nil
}
