package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/registry"
)

const runUsage = `usage: volley run [flags] -n N PROGRAM [ARGS] [: [flags] -n N PROGRAM [ARGS]]...

  -n, -np N             start N ranks of the program that follows (default: one for each slot)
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
  --dry-run             print where each rank would run and how it is bound, and start nothing

  --host LIST           the hosts to use, as [user@]host[:slots],... with ranges such as n[01-04]
                        (default: those of a Slurm, PBS, LSF or Grid Engine job, or else this one)
  --hostfile FILE       the same, one a line, as Open MPI or Hydra spells them
  -ppn N                give every host N slots
  --map-by ORDER        slot (default: fill each host in turn), node (one rank on each in turn),
                        core, numa, socket or ppr:N:node; :PE=N gives each rank N cores
  --bind-to MODE        none (default), share (an even share), hwthread, core, numa or socket
  --report-bindings     print each rank's CPUs as it starts
  --nooversubscribe     refuse to put more ranks on a host than it has slots
  --launch-agent WORDS  the command that reaches another host (default ssh)
  --launch-timeout TIME how long a host may take to be ready (default %v)
  --preload-binary      copy volley and the programs to the other hosts

After a ":", --host, --hostfile, -x and --wdir are for that program. The spellings of Open MPI's
mpirun and Hydra's mpiexec work too, such as -H, -f, -npernode, -genv and -l.

Examples:
  volley run -n 4 ./app
  volley run -n 2 --bind-to core --param wait=spin ./app   # for the lowest latency
  volley run --ft -n 1 ./master : -n 8 ./worker            # two programs; survive a lost rank
  volley run --host a:4,b:4 --preload-binary -n 8 ./app    # two hosts, over ssh
  volley run ./app                                         # in a batch script: fill the allocation
`

// A runRequest is a checked command line.
type runRequest struct {
	launch.Job
	dryRun  bool
	showMap bool // print what a dry run would, and then run
	server  *registry.URI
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
		printError("run", err)
		fmt.Fprint(os.Stderr, adviseOnPrograms(request.Job))
	}
	return status
}

// adviseOnPrograms returns a hint if a program of the job is a local file that cannot be run by the name given.
func adviseOnPrograms(job launch.Job) string {
	for _, program := range job.Programs {
		file, err := os.Stat(filepath.Join(cmp.Or(program.Dir, job.Dir), program.Path))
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
