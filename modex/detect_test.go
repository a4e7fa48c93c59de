package modex

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/core"
)

// setOnly replaces any launcher's variables with those given as "KEY=value KEY=value".
func setOnly(t *testing.T, variables string) {
	t.Setenv("ENVIRONMENT", "")
	t.Setenv("FLUX_URI", "")
	t.Setenv("SLURM_STEP_ID", "")
	t.Setenv(envClaim, "")
	for _, l := range launchers {
		t.Setenv(l.marker, "")
	}
	for variable := range strings.FieldsSeq(variables) {
		key, value, _ := strings.Cut(variable, "=")
		t.Setenv(key, value)
	}
}

func TestUnusableLauncherIsNamed(t *testing.T) {
	for variables, want := range map[string]string{
		"SLURM_PROCID=0 SLURM_NTASKS=4":                 `Slurm (SLURM_NTASKS="4")`,
		"SLURM_STEP_NUM_TASKS=4 ENVIRONMENT=BATCH":      "srun --mpi=pmi2",
		"OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=1":            "Open MPI",
		"OMPI_COMM_WORLD_SIZE=4 SLURM_STEP_NUM_TASKS=1": "Open MPI",
		"PMIX_RANK=0":                             "PMIx",
		"PMI_PORT=nowhere PMI_ID=first":           `PMI_ID="first"`,
		"PMI_PORT=nowhere SLURM_STEP_NUM_TASKS=1": "must also set PMI_ID",
		"FLUX_TASK_RANK=0 FLUX_JOB_SIZE=4":        "pmi=simple",
		"PMI_RANK=1":                              `PMI_RANK="1"`,
		"VOLLEY_RANK=1":                           "needs VOLLEY_RENDEZVOUS and VOLLEY_SIZE",
		"PMI_SIZE=4 PMI_RANK=1":                   `PMI_SIZE="4"`,
		"PMI_SIZE=many":                           `PMI_SIZE="many"`,
		"PMI_FD=900":                              `PMI_FD="900"`,

		"PALS_RANKID=0":                                                            `PALS (PALS_RANKID="0")`,
		"PALS_RANKID=0 PMI_RANK=0 PMI_SIZE=4":                                      "start the program with `volley run`",
		"PALS_RANKID=1 PMIX_RANK=1":                                                "PALS_PMI=pmix",
		"PALS_RANKID=0 PMI_RANK=0 PMI_SIZE=4 SLURM_STEP_NUM_TASKS=4":               "srun --mpi=pmi2",
		"PALS_RANKID=0 PMI_SIZE=4 FLUX_URI=local FLUX_TASK_RANK=0 FLUX_JOB_SIZE=4": "pmi=simple",
		"PALS_RANKID=0 PMI_SIZE=4 PMI_FD=900":                                      "a wrapper closed it",
		"PALS_RANKID=0 PMI_SIZE=4 VOLLEY_RANK_OWNER=7":                             "belongs to the rank",
		"ALPS_APP_PE=0": "aprun",
		"JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=4 OMPI_COMM_WORLD_SIZE=4": "jsrun",
		"MP_CHILD=0 MP_PROCS=4":         "poe",
		"MPIRUN_RANK=0 MPIRUN_NPROCS=4": "mpirun_rsh",
	} {
		t.Run(variables, func(t *testing.T) {
			setOnly(t, variables)
			assert.True(t, Launched())
			_, err := Detect(t.Context())
			require.ErrorContains(t, err, want)
		})
	}
}

func TestWhatIsAJobOfOne(t *testing.T) {
	for variables, launched := range map[string]bool{
		"":               false,
		"SLURM_NTASKS=4": false, // the shell of an allocation
		"SLURM_NTASKS=4 SLURM_PROCID=0 ENVIRONMENT=BATCH": false,
		"SLURM_STEP_NUM_TASKS=1":                          true,
		"OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0":              true,

		"PALS_PMI=pmix MP_PROCS=4 PBS_JOBID=1 LSB_JOBID=1":                              false, // batch scripts
		"SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1 SLURM_NTASKS=4 SLURM_PROCID=0": false, // salloc's interactive step
		"PALS_RANKID=0 FLUX_URI=local":                                                  false,
		"PALS_RANKID=0 SLURM_STEP_NUM_TASKS=1":                                          true,
		"PALS_RANKID=0 ALPS_APP_PE=0 PMI_RANK=0 PMI_SIZE=1":                             true,
		"JSM_NAMESPACE_RANK=0 JSM_NAMESPACE_SIZE=1 PMIX_RANK=0":                         true,
	} {
		t.Run(variables, func(t *testing.T) {
			setOnly(t, variables)
			assert.Equal(t, launched, Launched())
			m, err := Detect(t.Context())
			require.NoError(t, err)
			assert.Equal(t, 1, m.Size())
		})
	}
}

func TestJobOfOne(t *testing.T) {
	ctx, m := t.Context(), newAlone()
	assert.NotEqual(t, newAlone().Self(), m.Self())
	value := []byte("abc")
	require.NoError(t, m.Put(ctx, "btl.tcp4", value))
	value[0] = 'x'
	require.NoError(t, m.Fence(ctx))
	got, err := m.Get(ctx, 0, "btl.tcp4")
	require.NoError(t, err)
	assert.Equal(t, "abc", string(got))

	_, err = m.Get(ctx, 0, "other")
	require.ErrorIs(t, err, ErrNoRecord)
	_, err = m.Get(ctx, 1, "btl.tcp4")
	require.ErrorIs(t, err, core.ErrInvalid)
	require.ErrorIs(t, m.Put(ctx, "k", make([]byte, MaxValue+1)), core.ErrInvalid)
	for _, key := range []string{"", "a b", "aBc", "a\n", strings.Repeat("k", MaxKey+1)} {
		require.ErrorIs(t, m.Put(ctx, key, nil), core.ErrInvalid)
	}
}
