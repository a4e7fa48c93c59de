// Package launch starts the ranks of a job, on this host or on several, and sees them to their end.
//
// The launcher, which calls Run, makes every decision: when to start, when a barrier is over, which rank failed first,
// and when to kill. On each host a daemon, which is another copy of the same binary, is the ranks' parent and carries
// out the launcher's orders. When either is killed, the other ends the job. A spawned job has daemons of its own, so
// all its resources are released when they exit. In a large job, a tree of routers lies between the launcher and the daemons.
package launch

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/volley/volley/internal/launch/batch"
	"github.com/volley/volley/internal/launch/bind"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/registry"
	"github.com/volley/volley/internal/sys/proc"
)

// The most that a job may have.
const (
	MaxRanks    = placement.MaxRanks // on one host
	MaxJobRanks = placement.MaxJobRanks
)

// StatusUsage is the exit status for a bad command line.
const StatusUsage = control.StatusUsage

// A Binding says which CPUs each rank may use. It is a flag.Value.
type Binding = bind.Binding

// The bindings that callers need by name.
var (
	BindNone = Binding{}
	BindCore = Binding{To: proc.Core}
)

// A Program is what N consecutive ranks run.
type Program struct {
	Path  string           // looked up in the ranks' PATH unless it has a slash
	Args  []string         // without the program's name
	N     int              // 0 for as many as its hosts have slots
	Hosts []hostfile.Entry // in place of the job's; or nil
	Env   []string         // after the job's
	Dir   string           // in place of the job's; an absolute path, or empty
}

// A Job says what to run and how.
type Job struct {
	Programs        []Program
	Env             []string // additions to the ranks' environment, as KEY=value
	Dir             string   // empty for this process's, on the hosts that have it
	Bind            Binding
	FT              bool          // go on when a rank or a host is lost
	TagOutput       bool          // start each line of output with its rank
	WaitForDebugger bool          // hold the first barrier until SIGUSR1
	Timeout         time.Duration // zero for none
	Grace           time.Duration // from asking ranks to end until killing them

	Hosts         []hostfile.Entry  // those that the user named; nil for the allocation's, or else this one
	Allocation    *batch.Allocation // nil for none
	OutsideHosts  bool              // hosts outside the allocation may be used
	MapBy         placement.Mapping
	Agent         []string      // runs a shell command on a host, given both as arguments
	Preload       bool          // copy this binary and the programs to other hosts
	LaunchTimeout time.Duration // for another host's daemon to be ready
	Silence       time.Duration // the parameter failure_timeout: a shorter outage loses no host

	Registry *registry.Hub // nil for a new one
	Watch    func(Process) // may be nil; it is called by one goroutine, and must not block

	Stdin          io.Reader // for rank 0; nil is empty
	Stdout, Stderr io.Writer // nil discards

	spawned      bool
	requesterDir string // where a spawned job runs, on the hosts that have it
}

// ProgramOf returns the number of each rank's program.
func (j Job) ProgramOf() (programs []int) {
	for number, program := range j.Programs {
		for range program.N {
			programs = append(programs, number)
		}
	}
	return programs
}

// NamesHosts reports whether the user named any host, for the job or for a program.
func (j Job) NamesHosts() bool {
	return j.Hosts != nil || slices.ContainsFunc(j.Programs, func(p Program) bool { return p.Hosts != nil })
}

// Place says where the job's ranks would run, and sets each program's N that is 0.
func (j *Job) Place(ctx context.Context) ([]placement.Host, error) {
	hosts, _, err := j.place(ctx)
	return hosts, err
}

func (j *Job) place(ctx context.Context) ([]placement.Host, allocation, error) {
	if len(j.Programs) == 0 {
		return nil, allocation{}, errors.New("no program to run")
	}
	names, err := newHostNames(j.Allocation, j.OutsideHosts)
	if err != nil {
		return nil, allocation{}, err
	}
	request := placement.Request{Mapping: j.MapBy, Hosts: j.Hosts}
	for _, program := range j.Programs {
		request.Programs = append(request.Programs, placement.Program{N: program.N, Hosts: program.Hosts})
	}
	if j.Hosts == nil {
		request.Hosts = names.defaults()
	}
	request, err = names.resolve(ctx, request)
	if err != nil {
		return nil, allocation{}, err
	}
	result, err := placement.Place(request)
	if err != nil {
		return nil, allocation{}, err
	}
	j.Programs = slices.Clone(j.Programs)
	for i, n := range result.Sizes {
		j.Programs[i].N = n
	}
	return result.Hosts, newAllocation(names, request, result), nil
}
