package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/volley/volley/cmd/volley/internal/trace"
	"github.com/volley/volley/internal/launch"
	"github.com/volley/volley/internal/launch/placement"
)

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
