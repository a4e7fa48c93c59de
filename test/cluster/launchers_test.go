package cluster_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/internal/testing/testenv"
)

const jobSize = 4

// A runner runs a job of ranks to its end.
type runner func(t *testing.T, program string, args ...string) harness.Result

// checkContract tests what every way of starting a job must provide.
func checkContract(t *testing.T, run runner, distributed, keepsStatus bool) {
	t.Run("exchange", func(t *testing.T) {
		var jobs []string
		for range 2 {
			lines := run(t, "exchange").OK(t).Lines()
			require.Len(t, lines, jobSize)
			job, _, _ := strings.Cut(lines[0], ".")
			for rank, line := range lines {
				assert.Equal(t, fmt.Sprintf("%s.%d of %d, distributed %v", job, rank, jobSize, distributed), line)
			}
			jobs = append(jobs, job)
		}
		assert.NotEqual(t, jobs[0], jobs[1])
	})
	t.Run("records outlive their ranks", func(t *testing.T) {
		assert.Equal(t, "read them all\n", run(t, "late", t.TempDir()).OK(t).Stdout)
	})
	t.Run("a rank is taken once", func(t *testing.T) {
		result := run(t, "parent").OK(t)
		assert.Subset(t, result.Lines(), ringLines(0, jobSize))
		assert.Equal(t, 2*jobSize, strings.Count(result.Stdout, "belongs to the rank that started this program"), result.Stdout)
		assert.Equal(t, jobSize, strings.Count(result.Stdout, "already joined"), result.Stdout)
		assert.NotContains(t, result.Stderr, "unknown parameter")
	})
	t.Run("abort", func(t *testing.T) {
		result := run(t, "abort", "7")
		assert.NotZero(t, result.Status)
		if keepsStatus {
			assert.Equal(t, 7, result.Status, result.Stderr)
		}
		assert.Contains(t, result.Stderr, "volley: abort at rank 3: out of cheese\n")
	})
}

// checkLaunchers checks those that the sample names, or all in a long run.
func checkLaunchers(t *testing.T, launchers map[string]launcher, sample ...string) {
	for _, name := range testbed.Size(sample, slices.Sorted(maps.Keys(launchers))) {
		l := launchers[name]
		t.Run(name, func(t *testing.T) {
			checkContract(t, func(t *testing.T, program string, args ...string) harness.Result {
				return l.run(t, jobSize, program, args...)
			}, l.distributed, l.keepsStatus)
		})
	}
}

func TestPMI(t *testing.T) { checkLaunchers(t, pmiLaunchers, "Hydra on a port", "Slurm on nodes") }

func TestBenchCheck(t *testing.T) {
	for _, name := range []string{"Hydra on hosts", "Slurm on nodes"} {
		result := pmiLaunchers[name].start(t, jobSize, harness.Volley("bench", "check", "--slow=0")).Wait().OK(t)
		assert.Equal(t, 1, strings.Count(result.Stdout, "\nPassed: "), "%s: %s", name, result.Stdout)
	}
}

func TestUnusedHostsDoNotCount(t *testing.T) {
	t.Parallel()
	result := launcher{command: hydra + " -hosts a:2,b:2"}.run(t, 2, "exchange").OK(t)
	assert.Equal(t, 2, strings.Count(result.Stdout, "distributed false"), result.Stdout)
}

// The trace also shows that Slurm is spoken to in PMI-2.
func TestReadsFollowPeers(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "trace")
	script := `if [ $PMI_RANK = 9 ]; then exec strace -f -s 100 -e trace=write -o "$0" "$@"; fi; exec "$@"`
	testenv.Command(t, "strace")
	pmiLaunchers["Slurm on nodes"].start(t, 20, append(harness.Shell(script, trace), harness.Program("ring")...)).Wait().OK(t)
	text, err := os.ReadFile(trace)
	require.NoError(t, err)
	var asked []string
	for _, match := range regexp.MustCompile(`cmd=kvs-get;.*key=(\d+)-`).FindAllSubmatch(text, -1) {
		asked = append(asked, string(match[1]))
	}
	assert.Contains(t, asked, "10")
	assert.Subset(t, []string{"0", "8", "9", "10"}, asked)
}

// checkOrphansExit kills the ranks' parent, which is the launcher's part on their host.
func checkOrphansExit(t *testing.T, l launcher) {
	dir := t.TempDir()
	var parent int
	_, err := fmt.Sscanf(l.start(t, 2, harness.Program("orphan", dir)).Await("\n", 2), "parent %d", &parent)
	require.NoError(t, err)
	require.NoError(t, unix.Kill(parent, unix.SIGKILL))
	held, err := os.Open(dir)
	require.NoError(t, err)
	defer held.Close()
	require.Eventually(t, func() bool { return unix.Flock(int(held.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil },
		testenv.Patience, 10*time.Millisecond)
}

func TestOrphansExit(t *testing.T) {
	t.Parallel()
	checkOrphansExit(t, pmiLaunchers["Hydra"])
}

func TestSlurmWithoutPMI(t *testing.T) {
	none := launcher{command: "srun --mpi=none"}
	result := none.run(t, jobSize, "ring")
	assert.NotZero(t, result.Status)
	assert.Empty(t, result.Stdout)
	assert.Contains(t, result.Stderr, "use `srun --mpi=pmi2`")

	assert.Equal(t, ringLines(0, 1), none.run(t, 1, "ring").OK(t).Lines())
}

func TestSlurmWithCraysPMI(t *testing.T) {
	// Later releases of Slurm set these themselves.
	cray := func(n int, command []string) harness.Result {
		const script = `export PMI_RANK=$SLURM_PROCID PMI_SIZE=$SLURM_NTASKS PMI_JOBID=$SLURM_JOB_ID; exec "$@"`
		return launcher{command: "srun --mpi=cray_shasta"}.start(t, n, append(harness.Shell(script, "sh"), command...)).Wait()
	}
	result := cray(2, harness.Program("ring"))
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, "use `srun --mpi=pmi2`")

	assert.Equal(t, ringLines(0, 1), cray(1, harness.Program("ring")).OK(t).Lines())
	result = cray(1, harness.Job(2, harness.Program("parent"), "--host", "localhost:2")).OK(t)
	assert.Subset(t, result.Lines(), ringLines(0, 2))
	assert.Equal(t, 4, strings.Count(result.Stdout, "belongs to the rank that started this program"), result.Stdout)
}

func TestInnermostLauncherWins(t *testing.T) {
	for name, inner := range map[string][]string{
		"volley":          harness.Job(3, harness.Program("ring")),
		"Hydra":           slices.Concat(strings.Fields(hydra+" -hosts a -n 3"), harness.Program("ring")),
		"Hydra on a port": slices.Concat(strings.Fields(hydra+" -hosts a -pmi-port -n 3"), harness.Program("ring")),
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, ringLines(0, 3), pmiLaunchers["Slurm"].start(t, 1, inner).Wait().OK(t).Lines())
		})
	}
	outer := pmiLaunchers["Hydra on a port"]
	assert.Equal(t, ringLines(0, 3), outer.start(t, 1, harness.Job(3, harness.Program("ring"))).Wait().OK(t).Lines())
}

func TestPortWithNoLauncher(t *testing.T) {
	result := harness.Start(t, harness.Program("ring"), harness.Env("PMI_ID=0", "PMI_PORT="+testenv.ReserveAddress(t))).Wait()
	assert.Regexp(t, `a PMI launcher \(PMI_PORT\).*refused`, result.Stderr)
}
