package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/launch/hostfile"
)

func addHostFlags(flags *flag.FlagSet, job *launch.Job) {
	used := ""
	readHostfile := func(path string) ([]hostfile.Entry, error) { return readFile(path, hostfile.Read) }
	for name, read := range map[string]func(string) ([]hostfile.Entry, error){"host": hostfile.ParseList, "hostfile": readHostfile} {
		flags.Func(name, "", func(text string) error {
			if used != "" && used != name {
				return errors.New("give --host or --hostfile, not both")
			}
			entries, err := read(text)
			used, job.Hosts = name, append(job.Hosts, entries...)
			return err
		})
	}
	flags.Var(&job.MapBy, "map-by", "")
	flags.Func("launch-agent", "", func(text string) error {
		job.Agent = strings.Fields(text)
		if len(job.Agent) == 0 {
			return errors.New("want a command, such as \"ssh -p 2222\"")
		}
		return nil
	})
	flags.Func("launch-timeout", "", setTime(&job.LaunchTimeout))
	flags.BoolVar(&job.Preload, "preload-binary", false, "")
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
