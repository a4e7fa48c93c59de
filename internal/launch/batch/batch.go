// Package batch finds the hosts that a resource manager has allocated to the batch job that this process is part of.
package batch

import (
	"fmt"
	"os"
	"strings"

	"github.com/volley/volley/internal/launch/hostfile"
)

// A Manager is a resource manager, by its name.
type Manager string

// The managers whose allocations are found.
const (
	Slurm      Manager = "Slurm"
	PBS        Manager = "PBS"
	LSF        Manager = "LSF"
	GridEngine Manager = "Grid Engine"
)

// An Allocation is what a manager has given to a batch job.
type Allocation struct {
	Manager Manager
	Hosts   []hostfile.Entry // in the manager's order, under the manager's names
	Here    string           // the manager's name for this machine, if it gives one
}

// The first variable that is set decides. Slurm is first, since its wrappers for other managers set their variables too.
// LSF leaves out LSB_HOSTS when it would be long. For a heterogeneous job, salloc sets only each component's variables.
var sources = []struct {
	manager  Manager
	variable string
	read     func(value string) ([]hostfile.Entry, error)
}{
	{Slurm, "SLURM_JOB_NODELIST", slurmVariables{}.hosts},
	{Slurm, "SLURM_NODELIST", slurmVariables{}.hosts},
	{Slurm, "SLURM_JOB_NODELIST_HET_GROUP_0", slurmVariables{suffix: "_HET_GROUP_0"}.hosts},
	{PBS, "PBS_NODEFILE", hostfile.ReadFile},
	{LSF, "LSB_DJOB_HOSTFILE", hostfile.ReadFile},
	{LSF, "LSB_MCPU_HOSTS", hostsWithCounts},
	{LSF, "LSB_HOSTS", hostForEachSlot},
	{GridEngine, "PE_HOSTFILE", hostfile.ReadFile},
	{Slurm, "SLURM_JOB_ID", refuseJobWithoutNodes},
}

// Detect returns the allocation that the environment describes, or nil if it describes none.
func Detect() (*Allocation, error) {
	for _, source := range sources {
		value := os.Getenv(source.variable)
		if value == "" {
			continue
		}
		hosts, err := source.read(value)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s's allocation from %s: %w", source.manager, source.variable, err)
		}
		a := &Allocation{Manager: source.manager, Hosts: hosts}
		if a.Manager == Slurm {
			a.Here = SlurmNode()
		}
		return a, nil
	}
	return nil, nil
}

// hostsWithCounts reads "a 4 b 2".
func hostsWithCounts(value string) ([]hostfile.Entry, error) {
	words := strings.Fields(value)
	if len(words)%2 != 0 {
		return nil, fmt.Errorf("%.80q is not pairs of a host and a count", value)
	}
	var list strings.Builder
	for i := 0; i < len(words); i += 2 {
		fmt.Fprintf(&list, "%s:%s,", words[i], words[i+1])
	}
	return hostfile.ParseList(list.String())
}

// hostForEachSlot reads "a a b".
func hostForEachSlot(value string) ([]hostfile.Entry, error) {
	return hostfile.ParseList(strings.Join(strings.Fields(value), ","))
}
