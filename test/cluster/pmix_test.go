//go:build pmix

package cluster_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley/internal/testing/harness"
)

func TestPMIx(t *testing.T) { checkLaunchers(t, pmixLaunchers, "mpirun", "Slurm on nodes") }

func TestPMIxAmongNestedLaunchers(t *testing.T) {
	ring := harness.Program("ring")
	inner := append(strings.Fields(mpirun+" -n 3"), ring...)
	assert.Equal(t, ringLines(0, 3), pmiLaunchers["Hydra"].start(t, 1, inner).Wait().OK(t).Lines())
	assert.Equal(t, ringLines(0, 3), pmixLaunchers["mpirun"].start(t, 1, harness.Job(3, ring)).Wait().OK(t).Lines())
}

func TestPMIxOrphansExit(t *testing.T) {
	t.Parallel()
	checkOrphansExit(t, pmixLaunchers["mpirun"])
}

func TestPMIxFenceYieldsToTheContext(t *testing.T) {
	result := pmixLaunchers["mpirun"].run(t, 2, "impatient")
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stdout, "fence: context deadline exceeded close: <nil>")
}

func TestPMIxWithNoServer(t *testing.T) {
	needSlurm(t)
	result := harness.Start(t, harness.Program("ring"), harness.Env("PMIX_NAMESPACE=none", "PMIX_RANK=0", "TMPDIR="+t.TempDir())).Wait()
	assert.Empty(t, result.Stdout)
	assert.Contains(t, result.Stderr, "a PMIx launcher")
}

func TestPMIxOfAnOuterStepIsRefused(t *testing.T) {
	inner := append(strings.Fields("env SLURM_STEP_NUM_TASKS=4"), harness.Program("ring")...)
	result := pmixLaunchers["Slurm"].start(t, 1, inner).Wait()
	assert.Empty(t, result.Stdout)
	assert.Contains(t, result.Stderr, "use `srun --mpi=pmix`")
}
