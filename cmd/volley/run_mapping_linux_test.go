package main

import (
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/launch/bind"
	"github.com/volley/volley/internal/sys/proc"
	"github.com/volley/volley/internal/testing/testenv"
)

// A made-up machine, in hwloc's words and in volley's.
const syntheticMachine = "pack:2 numa:2 l3:1 core:2 pu:2"

var syntheticTopology = proc.Topology{
	CPUs:  []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
	Files: testenv.CPUFiles(16, func(cpu int) (core, node, socket int) { return cpu / 2, cpu / 4, cpu / 8 }),
}

func volleysBindings(t *testing.T, flags string) (lists []string) {
	job := parse(t, flags+" true")
	if job.Bind.PerPart > 0 {
		job.Bind.Parts = 2 // the parser counted the real machine's sockets
	}
	cpus, err := job.Bind.Divide(syntheticTopology, job.Programs[0].N)
	require.NoError(t, err)
	for _, list := range cpus {
		lists = append(lists, bind.CPUList(list))
	}
	return lists
}

// onSyntheticMachine runs another launcher in a network with no route out, and returns the CPUs of each rank. Each match
// of pattern has a rank, and a picture with a sign for each CPU.
func onSyntheticMachine(t *testing.T, command string, pattern *regexp.Regexp) []string {
	testenv.Command(t, strings.Fields(command)[0])
	if output, err := exec.Command("unshare", "--net", "--uts", "ip", "link").CombinedOutput(); err != nil {
		testenv.Missing(t, "this test needs a network namespace: %v: %s", err, output)
	}
	cmd := exec.CommandContext(testenv.Watchdog(t), "unshare", "--net", "--uts", "sh", "-ec", "ip link set lo up; hostname localhost; exec "+command+" true")
	cmd.Env = append(cmd.Environ(), "HWLOC_SYNTHETIC="+syntheticMachine, "HWLOC_THISSYSTEM=1", "HYDRA_TOPO_DEBUG=1", "TMPDIR="+t.TempDir())
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	matches := pattern.FindAllStringSubmatch(string(output), -1)
	lists := make([]string, len(matches))
	for _, match := range matches {
		var cpus []int
		for cpu, sign := range strings.NewReplacer("[", "", "]", "", "/", "", " ", "").Replace(match[2]) {
			if sign == 'B' || sign == '1' {
				cpus = append(cpus, cpu)
			}
		}
		rank, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		lists[rank] = bind.CPUList(cpus)
	}
	return lists
}

func TestBindingsAreMpiruns(t *testing.T) {
	const mpirun = "mpirun.openmpi --allow-run-as-root -H localhost:16 --mca rtc ^hwloc --display-map "
	pattern := regexp.MustCompile(`Process rank: (\d+) Bound: .*:(\[[][B./]+)`)
	for _, flags := range []string{
		"-n 4 --bind-to numa",
		"-n 4 --map-by core",
		"-n 3 --map-by hwthread",
		"-n 3 --map-by socket",
		"-n 5 --map-by numa --bind-to core",
		"-n 5 --map-by core --bind-to socket",
		"-n 4 --map-by socket --bind-to hwthread",
		"-n 4 --map-by socket --bind-to core --rank-by core",
		"-n 3 --map-by slot:PE=2",
		"-n 3 --map-by socket:PE=2",
		"-n 3 --map-by slot:PE=3 --use-hwthread-cpus",
		"-n 4 --map-by ppr:2:socket --bind-to core",
		"-n 3 --map-by ppr:2:socket:PE=2",
	} {
		assert.Equal(t, onSyntheticMachine(t, mpirun+flags, pattern), volleysBindings(t, flags), flags)
	}
}

func TestBindingsAreHydras(t *testing.T) {
	pattern := regexp.MustCompile(`process (\d+) binding: ([01 ]+)`)
	for _, flags := range []string{
		"-n 3 -bind-to socket", "-n 5 -bind-to numa", "-n 3 -bind-to hwthread", "-n 3 -bind-to l3cache", "-n 9 -bind-to core",
		"-n 3 -bind-to core:2", "-n 3 -map-by socket -bind-to core",
	} {
		assert.Equal(t, onSyntheticMachine(t, "mpiexec.hydra -launcher fork "+flags, pattern), volleysBindings(t, flags), flags)
	}
}
