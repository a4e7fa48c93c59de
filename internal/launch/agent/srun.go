package agent

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

// taskSettings start the names of the variables that srun reads as if they were its options. The batch script has
// them for its ranks, and they would give each node's one task a rank's share, or change what it reads and writes.
var taskSettings = []string{
	"SLURM_NTASKS_PER_", "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK",
	"SLURM_CPUS_PER_GPU", "SLURM_GPU_BIND", "SLURM_TRES_BIND", "SLURM_CPU_BIND", "SLURM_MEM_BIND", "SLURM_HINT", "SLURM_THREADS_PER_CORE",
	"SLURM_DIST", "SLURM_HOSTFILE", "SLURM_ARBITRARY_NODELIST", "SLURM_EXACT", "SLURM_EXCLUSIVE",
	"SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE",
}

func isTaskSetting(variable string) bool {
	return slices.ContainsFunc(taskSettings, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

// WithheldFromStep returns the variables that Step keeps from srun, and that ranks should have all the same.
func WithheldFromStep() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return !isTaskSetting(variable) })
}

// Step returns an srun that runs volley with args once on each of some nodes of the allocation, with all that the job has
// there. Each gets the same input, and their lines of output are merged. If one ends, taskEnded is called, and the others
// go on. So they do if this process dies, until they have cleaned up.
func Step(nodes []string, volley Binary, taskEnded func(), args ...string) *Process {
	cmd := exec.Command("srun", append([]string{
		fmt.Sprint("--nodes=", len(nodes)), fmt.Sprint("--ntasks=", len(nodes)), "--ntasks-per-node=1", "--nodelist=" + strings.Join(nodes, ","),
		"--overlap", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--job-name=volley",
		"--kill-on-bad-exit=0", "--no-kill", "--wait=0",
	}, volley.command(args)...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), isTaskSetting)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p := &Process{Cmd: cmd, image: volley.Image}
	cmd.Stderr = stepErrors{&p.Output, taskEnded}
	return p
}

// stepErrors watches for lines such as "srun: error: n2: task 1: Exited with exit code 127", which srun writes whole.
type stepErrors struct {
	*Tail
	taskEnded func()
}

func (s stepErrors) Write(text []byte) (int, error) {
	n, err := s.Tail.Write(text)
	for line := range bytes.Lines(text) {
		if bytes.HasPrefix(line, []byte("srun: error: ")) && bytes.Contains(line, []byte(": task")) {
			s.taskEnded()
		}
	}
	return n, err
}
