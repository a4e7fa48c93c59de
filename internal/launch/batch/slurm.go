package batch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/volley/volley/internal/launch/hostfile"
)

// SlurmNode returns Slurm's name for this machine, in a process that Slurm has started there.
func SlurmNode() string { return os.Getenv("SLURMD_NODENAME") }

// slurmVariables are those of a job, or with a suffix those of one of its components.
type slurmVariables struct{ suffix string }

func (v slurmVariables) get(name string) string { return os.Getenv(name + v.suffix) }

// hosts gives each node a slot for each task that Slurm would start there.
func (v slurmVariables) hosts(nodeList string) ([]hostfile.Entry, error) {
	hosts, err := hostfile.ParseList(nodeList)
	if err != nil {
		return nil, err
	}
	variable, cpusPerSlot := "SLURM_TASKS_PER_NODE", 1
	if v.get(variable) == "" {
		variable = "SLURM_JOB_CPUS_PER_NODE"
		cpusPerSlot, err = strconv.Atoi(cmp.Or(v.get("SLURM_CPUS_PER_TASK"), "1"))
		if err != nil || cpusPerSlot < 1 {
			return nil, errors.New("SLURM_CPUS_PER_TASK is not a number above 0")
		}
	}
	if v.get(variable) == "" {
		return nil, errors.New("neither SLURM_TASKS_PER_NODE nor SLURM_JOB_CPUS_PER_NODE is set")
	}
	counts, err := parseCounts(v.get(variable))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	// Within a step, the counts of tasks are for the step's nodes, which may be fewer than the job's.
	if step := os.Getenv("SLURM_STEP_NODELIST"); step != "" && len(counts) < len(hosts) {
		hosts, err = hostfile.ParseList(step)
		if err != nil {
			return nil, fmt.Errorf("SLURM_STEP_NODELIST: %w", err)
		}
	}
	if len(counts) != len(hosts) {
		return nil, fmt.Errorf("it has %d nodes, and %s has counts for %d", len(hosts), variable, len(counts))
	}
	for i, count := range counts {
		hosts[i].Slots = count / cpusPerSlot
	}
	return hosts, nil
}

// refuseJobWithoutNodes keeps a job's ranks off the login node, as after `salloc --no-shell`.
func refuseJobWithoutNodes(string) ([]hostfile.Entry, error) {
	return nil, errors.New("SLURM_JOB_NODELIST is not set; start volley run from salloc or sbatch, or unset SLURM_JOB_ID to run without the allocation")
}

// parseCounts reads a count for each node, where "2(x3),1" stands for 2, 2, 2 and 1.
func parseCounts(text string) (counts []int, err error) {
	for word := range strings.SplitSeq(text, ",") {
		number, times, repeated := strings.Cut(strings.TrimSpace(word), "(x")
		if !repeated {
			times = "1)"
		}
		times, closed := strings.CutSuffix(times, ")")
		count, countErr := strconv.Atoi(number)
		nodes, nodesErr := strconv.Atoi(times)
		if countErr != nil || nodesErr != nil || !closed || count < 0 || count > hostfile.MaxSlots || nodes < 1 {
			return nil, fmt.Errorf("%.80q is not a count such as 4 or 4(x2)", word)
		}
		if nodes > hostfile.MaxHosts-len(counts) {
			return nil, fmt.Errorf("%.80q goes past the limit of %d hosts", word, hostfile.MaxHosts)
		}
		counts = append(counts, slices.Repeat([]int{count}, nodes)...)
	}
	return counts, nil
}
