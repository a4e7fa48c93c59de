package cluster_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

// The files of placement tests. The agent runs a command here, and tells it which host it stands for.
var placementFiles = map[string]string{
	"agent": `#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
export AT="$1" TMPDIR="$TMPDIR/$1"
shift
mkdir -p "$TMPDIR"
exec sh -c "$*"
`,
	"where":  "#!/bin/sh\necho \"rank ${PMI_RANK:-$OMPI_COMM_WORLD_RANK} on $AT$MARK\"\n",
	"abab":   "a\nb\na\nb\n",
	"colons": "a:2\nb:3 # a comment\n",
	"slots":  "// a comment\na slots=2\nc slots=0\nb slots=3\n",
	"pe":     "a 2 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\n",
}

// A placer runs command lines among placementFiles.
type placer struct {
	*testing.T
	dir string
}

func newPlacer(t *testing.T) placer {
	needSlurm(t) // for its network, in which no name leads anywhere
	dir := t.TempDir()
	for name, text := range placementFiles {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	return placer{t, dir}
}

// run takes a line that may start with variables, and puts the launcher's words in place of RUN.
func (p placer) run(launcher []string, line string) harness.Result {
	before, after, _ := strings.Cut(line, "RUN")
	command := slices.Concat([]string{"env", "TMPDIR=" + p.dir}, strings.Fields(before), launcher, strings.Fields(after), []string{"./where"})
	return harness.Start(p, command, func(cmd *exec.Cmd) { cmd.Dir = p.dir }).Wait()
}

var rankOnHost = regexp.MustCompile(`(?m)^rank (\d+) on ([\w.]+)`)

// hosts returns the host of each rank, in the ranks' order.
func (p placer) hosts(launcher []string, line string) string {
	matches := rankOnHost.FindAllStringSubmatch(p.run(launcher, line).OK(p).Stdout, -1)
	require.NotEmpty(p, matches, line)
	hosts := make([]string, len(matches))
	for _, match := range matches {
		rank, err := strconv.Atoi(match[1])
		require.NoError(p, err)
		hosts[rank] = match[2]
	}
	return strings.Join(hosts, " ")
}

func (p placer) compare(other string, lines ...string) {
	launcher := strings.Fields(other)
	testenv.Command(p, launcher[0])
	for _, line := range lines {
		assert.Equal(p, p.hosts(launcher, line), p.hosts(harness.Volley("run", "--launch-agent", "./agent"), line), line)
	}
}

func TestPlacementsAreHydras(t *testing.T) {
	newPlacer(t).compare("mpiexec.hydra -launcher ssh -launcher-exec ./agent",
		"RUN -f abab -n 6",
		"RUN -f colons",
		"RUN -machinefile colons -n 8",
		"RUN -f colons -ppn 2",
		"RUN -hosts a,a,b -ppn 2 -n 7",
		"RUN -hosts a,b ./where :",
		"RUN -hosts a:2,b:2 -env MARK 1 -n 1 ./where : -n 2",
		"RUN -hosts a,b -n 1 ./where : -genv MARK 1 -n 1",
		"HYDRA_HOST_FILE=colons RUN -n 4",
		"PBS_NODEFILE=abab RUN",
		"HYDRA_RMK=sge PE_HOSTFILE=pe RUN",
	)
}

func TestPlacementsAreMpiruns(t *testing.T) {
	p := newPlacer(t)
	p.compare("mpirun.openmpi --allow-run-as-root --bind-to none --mca rtc ^hwloc --mca plm_rsh_no_tree_spawn 1 --mca plm_rsh_agent "+p.dir+"/agent",
		"RUN -hostfile slots",
		"RUN -hostfile slots --map-by node",
		"RUN -hostfile slots --map-by core -n 4",
		"RUN -hostfile slots -H b,a",
		"RUN -H a:4,b:4 -pernode",
		"RUN -H a:4,b:4 --map-by ppr:2:node -n 3",
		"RUN -H a:4,b:4 -npersocket 2",
		"RUN -H a:4,b:4 -N 2 -n 1 ./where : -n 3",
		"RUN -H a -n 1 ./where : -H b:2 -x MARK=1 -n 2",
		"RUN -H a:2,b:2 -n 2 ./where : -H a:2,b:2 -n 2",
		"OMPI_MCA_orte_default_hostfile=slots RUN -n 3",
	)
}

func TestSlotsOfASlurmAllocationAreItsTasks(t *testing.T) {
	p := newPlacer(t)
	srun := []string{"srun", "sh", "-c", `echo "rank $SLURM_PROCID on $SLURMD_NODENAME"`}
	for _, request := range []string{"-N 2", "-N 2 -n 5", "-N 3 --ntasks-per-node 2", "-N 2 -n 4 -c 4"} {
		line := "salloc -Q " + request + " RUN"
		assert.Equal(t, p.hosts(srun, line), p.hosts(harness.Volley("run", "--dry-run"), line), request)
	}
	assert.Equal(t, "n1 n1 n2 n2", p.hosts(harness.Volley("run", "--launch-agent", "./agent"), "salloc -Q -N 2 --ntasks-per-node 2 RUN"))
	assert.Equal(t, "n2", p.hosts(harness.Volley("run", "--dry-run"), "salloc -Q -N 2 srun -N 1 -n 1 -w n2 RUN -H localhost"))
}

func TestCheckSaysThatItLeavesOutTheAllocation(t *testing.T) {
	needSlurm(t)
	result := harness.Start(t, harness.Volley("bench", "check", "--slow", "0"), harness.Env("LSB_HOSTS=a b")).Wait()
	assert.Contains(t, result.Stderr, "volley run -ppn 1 volley bench check")
}

func TestHostsWithinAnAllocation(t *testing.T) {
	p := newPlacer(t)
	const slurm = "SLURM_JOB_NODELIST=n[1-3] SLURM_TASKS_PER_NODE=2(x3) "
	dryRun := harness.Volley("run", "--dry-run")
	for line, want := range map[string]string{
		slurm + "RUN -H N3.cluster.test,n1":                      "n3 n1",
		slurm + "SLURMD_NODENAME=n2 RUN -H localhost,127.0.0.1":  "n2 n2",
		slurm + "SLURMD_NODENAME=n2 RUN --nolocal -pernode":      "n1 n3",
		slurm + "RUN --launch-agent ssh -H a":                    "a",
		slurm + "OMPI_MCA_orte_default_hostfile=slots RUN -n 1":  "n1",
		"PBS_NODEFILE=abab RUN -H b.ib.test":                     "b.ib.test",
		"PBS_NODEFILE=abab HYDRA_HOST_FILE=colons RUN -n 2":      "a a",
		"OMPI_MCA_orte_default_hostfile=/dev/null RUN -n 1":      "localhost",
		"PBS_NODEFILE=gone RUN --launch-agent ssh --hostfile pe": "a a b",
	} {
		assert.Equal(t, want, p.hosts(dryRun, line), line)
	}
	for line, want := range map[string]string{
		slurm + "RUN -H n1,n4":               "host n4 is not in Slurm's allocation",
		slurm + "RUN -H localhost":           "host localhost is not in Slurm's allocation",
		slurm + "RUN -n 1 ./where : -H a":    "host a is not in Slurm's allocation",
		slurm + "RUN -H ada@n1":              "leave out the user",
		slurm + "RUN --nooversubscribe -n 7": "slots allow 6 ranks",
		"LSB_HOSTS=a RUN -f colons":          "host b is not in LSF's allocation",
		"PBS_NODEFILE=gone RUN -n 1":         "cannot read PBS's allocation",
		"HYDRA_HOST_FILE=gone RUN -n 1":      "HYDRA_HOST_FILE: open gone",
		"RUN -f colons -H c":                 "c is not one of them",
	} {
		result := p.run(harness.Volley("run"), line)
		assert.Equal(t, 2, result.Status, line)
		assert.Contains(t, result.Stderr, want, line)
		assert.Empty(t, result.Stdout, line)
	}
}
