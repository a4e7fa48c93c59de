package main

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/launch/bind"
	"github.com/volley/volley/internal/plain"
)

func dryRun(ctx context.Context, job launch.Job) (status int, err error) {
	return printPlacement(ctx, job.Stdout, job)
}

// printPlacement prints a line for each rank, host by host. Other hosts are not reached, so their CPUs are worked out
// from this one's.
func printPlacement(ctx context.Context, to io.Writer, job launch.Job) (status int, err error) {
	hosts, err := job.Place(ctx)
	if err != nil {
		return launch.StatusUsage, err
	}
	out, programOf, cpusBySize := bufio.NewWriter(to), job.ProgramOf(), map[int][][]int{}
	for _, host := range hosts {
		cpus, known := cpusBySize[len(host.Ranks)]
		if !known || host.Local {
			cpus, err = job.Bind.Assign(len(host.Ranks))
			if err != nil && host.Local {
				return launch.StatusUsage, err
			}
			cpusBySize[len(host.Ranks)] = cpus
		}
		where, caveat := plain.Text(host.Login()), " on a host like this one"
		if host.Local {
			where, caveat = where+" (this host)", ""
		}
		for i, rank := range host.Ranks {
			fmt.Fprintf(out, "rank %d on %s: %q", rank, where, job.Programs[programOf[rank]].Path)
			switch {
			case cpus != nil:
				fmt.Fprintf(out, ", bound to %s (CPUs %s%s)", job.Bind, bind.CPUList(cpus[i]), caveat)
			case job.Bind.Binds() && !host.Local:
				fmt.Fprintf(out, ", bound to %s", job.Bind)
			}
			fmt.Fprintln(out)
		}
	}
	if err := out.Flush(); err != nil {
		return 1, err
	}
	return 0, nil
}
