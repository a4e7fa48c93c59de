// Package batch finds the hosts that a resource manager has allocated to the batch job that this process is part of.
package batch

import "github.com/volley/volley/internal/launch/hostfile"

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
}
