package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// salloc starts `volley run` in an allocation, with flags and a command.
func salloc(t *testing.T, request string, args ...[]string) *harness.Process {
	t.Helper()
	needSlurm(t)
	return harness.Start(t, slices.Concat(strings.Fields("salloc -Q "+request), harness.Volley("run"), slices.Concat(args...)))
}

func shell(t *testing.T, script string) string {
	t.Helper()
	return strings.TrimSpace(harness.Start(t, harness.Shell(script)).Wait().OK(t).Stdout)
}

// helpers lists volley's routers and daemons in this network namespace.
const helpers = `pgrep --ns $$ --nslist net -f '[v]olley-daemon|[-]-router-task' || true`

func requireNoHelpers(t *testing.T) {
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Empty(c, shell(t, helpers)) }, testenv.Patience/2, testenv.Patience/1000)
}

func TestOneStepStartsEveryDaemon(t *testing.T) {
	where := harness.Shell(`echo $PMI_RANK $SLURMD_NODENAME step $SLURM_STEP_ID has $SLURM_CPUS_ON_NODE and $SLURM_CPUS_PER_TASK`)
	assert.Equal(t, []string{"0 n1 step 0 has 6 and 3", "1 n1 step 0 has 6 and 3", "2 n2 step 0 has 6 and 3", "3 n2 step 0 has 6 and 3"},
		salloc(t, "-N 2 --ntasks-per-node 2 -c 3 env SRUN_CPUS_PER_TASK=3 SLURM_LABELIO=1", where).Wait().OK(t).Lines())
	for _, flags := range [][]string{nil, {"--param", "launch_radix=1", "--preload-binary"}} {
		assert.Equal(t, ringLines(0, 5), salloc(t, "-N 3 -n 5", flags, harness.Program("ring")).Wait().OK(t).Lines(), flags)
	}
	assert.Equal(t, "n3\n", salloc(t, "-N 3", []string{"-H", "n3", "printenv", "SLURMD_NODENAME"}).Wait().OK(t).Stdout)
	assert.Empty(t, shell(t, helpers))
}

func TestBatchScript(t *testing.T) {
	needSlurm(t)
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\n#SBATCH -N 2 --ntasks-per-node 2 -o %s/out\nv=%s\n", dir, harness.Volley()[0]) +
		"$v run sh -c 'echo $SLURMD_NODENAME $SLURM_STEP_ID'\n" +
		"$v run -H localhost sh -c 'echo here without a step $SLURM_STEP_ID'\n" +
		"touch " + dir + "/done\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "job"), []byte(script), 0o600))
	shell(t, fmt.Sprintf("cd %s; sbatch -Q job; until [ -e done ]; do sleep 0.05; done", dir))
	assert.Equal(t, "here without a step\nn1 0\nn1 0\nn2 0\nn2 0", shell(t, "sort "+dir+"/out"))
}

func TestOneDaemonsDeathDoesNotEndTheStep(t *testing.T) {
	for _, radix := range []string{"launch_radix=3", "launch_radix=1"} {
		gate := filepath.Join(t.TempDir(), "gate")
		wait := harness.Shell(`echo "$SLURMD_NODENAME is task $SLURM_TASK_PID"; until [ -e "$0" ]; do sleep 0.01; done; echo $SLURMD_NODENAME survives`, gate)
		launcher := salloc(t, "-N 3 env SLURM_KILL_BAD_EXIT=1", []string{"--ft", "--param", radix}, wait)
		_, printed, _ := strings.Cut(launcher.Await("is task", 3), "n2 is task ")
		var router int
		_, err := fmt.Sscan(printed, &router)
		require.NoError(t, err)
		assert.Equal(t, radix == "launch_radix=1", strings.Contains(shell(t, "ss -Hltnp"), fmt.Sprintf("pid=%d,", router)), "whether a router listens")
		require.NoError(t, unix.Kill(router, unix.SIGKILL))
		shell(t, fmt.Sprintf("while kill -0 %d 2>/dev/null; do sleep 0.01; done; sleep 0.5; touch %s", router, gate)) // time for Slurm to do wrong
		result := launcher.Wait().OK(t)
		assert.Equal(t, 2, strings.Count(result.Stdout, "survives"))
		assert.Regexp(t, `^volley: host n2 was lost, and with it rank 1: .*\n$`, result.Stderr)
		requireNoHelpers(t)
	}
}

func TestDaemonsEndWithTheAllocationOrTheLauncher(t *testing.T) {
	stay := harness.Shell(`echo job $SLURM_JOB_ID; exec sleep 600`)
	launcher := salloc(t, "-N 2", stay)
	job := strings.Fields(launcher.Await("job", 2))[1]
	assert.Equal(t, "volley", shell(t, "squeue -h -s -o %j -j "+job))
	shell(t, "scancel "+job)
	assert.NotZero(t, launcher.Wait().Status)
	requireNoHelpers(t)

	launcher = salloc(t, "-N 2", stay)
	launcher.Await("job", 2)
	shell(t, fmt.Sprintf("kill -KILL $(pgrep -P %d)", launcher.PID()))
	launcher.Wait()
	requireNoHelpers(t)
}

func TestStepThatCannotStart(t *testing.T) {
	needSlurm(t)
	dir := t.TempDir()
	shell(t, fmt.Sprintf(`printf '#!/bin/sh\n[ $SLURMD_NODENAME != n2 ] && echo no shell here >&2 && exit 7\nexec /bin/sh "$@"\n' >%s/sh; chmod +x %[1]s/sh`, dir))
	result := salloc(t, "-N 3 env PATH="+dir+":"+os.Getenv("PATH"), []string{"--param", "launch_radix=1", "true"}).Wait()
	assert.NotContains(t, result.Stderr, "panic")
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `^volley run: host n1 failed while starting its daemon: its task .* ended\n(?s:.*)  n1: no shell here\n`, result.Stderr)

	result = salloc(t, "-N 1 env SLURM_JOB_ID=999999", []string{"true"}).Wait()
	assert.Regexp(t, `^volley run: host n1 failed while starting its daemon: srun ended: (?s:.*)\n  n1: srun: error: .*999999`, result.Stderr)
	requireNoHelpers(t)
}

func TestSpawnTakesAStepOfItsOwn(t *testing.T) {
	assert.Equal(t, "child on n2 in step 1\n", salloc(t, "-N 2", []string{"-n", "1"}, harness.Program("spawnOn", "n2")).Wait().OK(t).Stdout)
}
