// Package cluster_test starts programs under other people's launchers, and under none.
package cluster_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

// noSlurm says why the tests are not running inside with-slurm, if they are not.
var noSlurm error

func TestMain(m *testing.M) {
	if os.Getenv("WITH_SLURM_PID") == "" {
		noSlurm = enterSlurm()
	}
	testbed.Parallel(4) // but tests that use Slurm run one at a time, since a job that it queues waits for seconds
	harness.Main(m, harness.Programs{
		"ring": ring, "exchange": exchange, "abort": abort, "late": late, "parent": parent, "impatient": impatient,
		"stay": stay, "orphan": orphan, "survive": survive, "awaitDeaths": awaitDeaths, "spawnOn": spawnOn,
	})
}

// enterSlurm runs this binary again inside with-slurm, and returns only if it cannot.
func enterSlurm() error {
	if os.Geteuid() != 0 {
		return errors.New("not root")
	}
	for _, program := range []string{"bash", "ip", "pgrep", "munged", "slurmctld", "slurmd", "srun"} {
		if _, err := exec.LookPath(program); err != nil {
			return err
		}
	}
	if output, err := exec.Command("unshare", "--net", "--uts", "true").CombinedOutput(); err != nil {
		return fmt.Errorf("unshare: %w: %s", err, output)
	}
	// The harness builds the command inside with-slurm, where no module can be fetched.
	if output, err := exec.Command("go", "list", "-buildvcs=false", "-deps", "../../cmd/volley").CombinedOutput(); err != nil {
		return fmt.Errorf("fetching the command's modules: %w: %s", err, output)
	}
	return syscall.Exec("./with-slurm", append([]string{"./with-slurm"}, os.Args...), os.Environ())
}

func needSlurm(t *testing.T) {
	t.Helper()
	if noSlurm != nil {
		testenv.Missing(t, "this test needs a private Slurm in a network namespace: %v", noSlurm)
	}
}

// A launcher is a command line that takes -n and a program.
type launcher struct {
	command     string
	distributed bool // by its own account, given three ranks or more
	keepsStatus bool // it exits with an abort's status
}

const (
	mpirun = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none"
	hydra  = "mpiexec.hydra -launcher fork"
)

var pmiLaunchers = map[string]launcher{
	"Hydra":                {hydra, false, true},
	"Hydra on a port":      {hydra + " -pmi-port", false, true},
	"Hydra on hosts":       {hydra + " -hosts a:2,b", true, true},
	"Slurm":                {"srun --mpi=pmi2 -N 1", false, false},
	"Slurm on nodes":       {"srun --mpi=pmi2 -N 3", true, false},
	"Slurm speaking PMI-1": {"srun --mpi=pmi2 -N 3 --export=ALL,MPI_LOCALNRANKS=1", true, false},
}

var pmixLaunchers = map[string]launcher{
	"mpirun":         {mpirun, false, true},
	"Slurm":          {"srun --mpi=pmix -N 1", false, false},
	"Slurm on nodes": {"srun --mpi=pmix -N 3", true, false},
}

func (l launcher) start(t *testing.T, n int, command []string) *harness.Process {
	t.Helper()
	needSlurm(t)
	words := strings.Fields(l.command)
	testenv.Command(t, words[0])
	return harness.Start(t, slices.Concat(words, []string{"-n", strconv.Itoa(n)}, command))
}

func (l launcher) run(t *testing.T, n int, program string, args ...string) harness.Result {
	t.Helper()
	return l.start(t, n, harness.Program(program, args...)).Wait()
}
