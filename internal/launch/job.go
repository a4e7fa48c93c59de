// Package launch starts the ranks of a job, on this host or on several, and sees them to their end.
//
// The launcher, which calls Run, makes every decision: when to start, when a barrier is over, which rank failed first,
// and when to kill. On each host a daemon, which is another copy of the same binary, is the ranks' parent and carries
// out the launcher's orders. When either is killed, the other ends the job. A spawned job has daemons of its own, so
// all its resources are released when they exit.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/volley/volley/internal/launch/batch"
	"github.com/volley/volley/internal/launch/control"
	"github.com/volley/volley/internal/launch/daemon"
	"github.com/volley/volley/internal/launch/hostfile"
	"github.com/volley/volley/internal/launch/placement"
	"github.com/volley/volley/internal/registry"
)

// The most that a job may have.
const (
	MaxRanks    = placement.MaxRanks // on one host
	MaxJobRanks = placement.MaxJobRanks
	MaxHosts    = 1024
)

// StatusUsage is the exit status for a bad command line.
const StatusUsage = control.StatusUsage

// A Binding says which CPUs each rank may use. It is a flag.Value.
type Binding = daemon.Binding

// The bindings that callers need by name.
const (
	BindNone = daemon.BindNone
	BindCore = daemon.BindCore
)

// A Program is what N consecutive ranks run.
type Program struct {
	Path string   // looked up in the ranks' PATH unless it has a slash
	Args []string // without the program's name
	N    int
	Env  []string // after the job's
	Dir  string   // in place of the job's; an absolute path, or empty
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
	MapBy         placement.Policy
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

// Place checks the job's size, and says where its ranks would run.
func (j Job) Place(ctx context.Context) ([]placement.Host, error) {
	hosts, _, err := j.place(ctx)
	return hosts, err
}

func (j Job) place(ctx context.Context) (hosts []placement.Host, s allocation, err error) {
	size := 0
	for _, program := range j.Programs {
		if program.N < 1 || program.N > MaxJobRanks-size {
			return nil, s, fmt.Errorf("each program needs at least 1 rank, and a job has at most %d", MaxJobRanks)
		}
		size += program.N
	}
	if size == 0 {
		return nil, s, errors.New("no program to run")
	}
	s.entries, s.local, err = j.candidates(ctx)
	if err != nil {
		return nil, s, err
	}
	hosts, err = placement.Place(s.entries, s.local, size, j.MapBy)
	return hosts, s, cmp.Or(err, checkLimits(hosts))
}

func checkLimits(hosts []placement.Host) error {
	if len(hosts) > MaxHosts {
		return fmt.Errorf("the job would use %d hosts, and the limit is %d; use a resource manager such as Slurm", len(hosts), MaxHosts)
	}
	for _, host := range hosts {
		if len(host.Ranks) > MaxRanks {
			return fmt.Errorf("%s would get %d ranks, and a host takes at most %d", host.Name, len(host.Ranks), MaxRanks)
		}
	}
	return nil
}

func (j Job) candidates(ctx context.Context) (entries []hostfile.Entry, local map[string]bool, err error) {
	if j.Hosts != nil {
		local, err = placement.LocalNames(ctx, j.Hosts)
		return j.Hosts, local, err
	}
	name, err := os.Hostname()
	return []hostfile.Entry{{Name: name, Slots: 1}}, map[string]bool{name: true}, err
}
