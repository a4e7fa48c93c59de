package batch

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/launch/hostfile"
)

// detect describes the allocation of an environment, whose variables are separated by semicolons.
func detect(t *testing.T, environment string) string {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SLURM") {
			t.Setenv(name, "")
		}
	}
	for _, source := range sources {
		t.Setenv(source.variable, "")
	}
	for variable := range strings.SplitSeq(environment, "; ") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	a, err := Detect()
	if a == nil {
		return fmt.Sprint(err)
	}
	words := []string{string(a.Manager)}
	for _, h := range a.Hosts {
		words = append(words, fmt.Sprintf("%s:%d", h.Name, h.Slots))
	}
	return strings.Join(words, " ")
}

func TestDetect(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"slots": "a\na\nb\n", "pe": "a 2 all.q@a UNDEFINED\nb 1 all.q@b <NULL>\n", "empty": ""} {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	const nodes = "SLURM_JOB_NODELIST=n[08-10]; "
	for environment, want := range map[string]string{
		"SLURM_CONF=slurm.conf": "<nil>",
		"SLURM_JOB_ID=7; SLURM_JOB_NODELIST_HET_GROUP_0=a,b; SLURM_TASKS_PER_NODE_HET_GROUP_0=2(x2); SLURM_JOB_NODELIST_HET_GROUP_1=c": "Slurm a:2 b:2",
		nodes + "SLURM_TASKS_PER_NODE=2(x2),1; SLURM_JOB_CPUS_PER_NODE=8(x3); PBS_NODEFILE=slots":                                      "Slurm n08:2 n09:2 n10:1",
		nodes + "SLURM_JOB_CPUS_PER_NODE=8,4(x2); SLURM_CPUS_PER_TASK=4":                                                               "Slurm n08:2 n09:1 n10:1",
		nodes + "SLURM_TASKS_PER_NODE=3; SLURM_STEP_NODELIST=n09":                                                                      "Slurm n09:3",
		nodes + "SLURM_TASKS_PER_NODE=3(x3); SLURM_STEP_NODELIST=n08":                                                                  "Slurm n08:3 n09:3 n10:3",
		"SLURM_NODELIST=a,b; SLURM_TASKS_PER_NODE=1,2":                                                                                 "Slurm a:1 b:2",
		"PBS_NODEFILE=slots":                          "PBS a:1 a:1 b:1",
		"LSB_DJOB_HOSTFILE=slots; LSB_MCPU_HOSTS=c 1": "LSF a:1 a:1 b:1",
		"LSB_MCPU_HOSTS=a 2 b 1 ; LSB_HOSTS=c":        "LSF a:2 b:1",
		"LSB_HOSTS=a a b":                             "LSF a:1 a:1 b:1",
		"PE_HOSTFILE=pe":                              "Grid Engine a:2 b:1",
	} {
		assert.Equal(t, want, detect(t, environment), environment)
	}
	for environment, want := range map[string]string{
		nodes + "SLURM_JOB_ID=7":                                       "neither SLURM_TASKS_PER_NODE nor",
		nodes + "SLURM_TASKS_PER_NODE=2(x2)":                           "3 nodes, and SLURM_TASKS_PER_NODE has counts for 2",
		nodes + "SLURM_TASKS_PER_NODE=2(x3":                            "not a count",
		nodes + "SLURM_TASKS_PER_NODE=2(x99999999999)":                 "past the limit",
		nodes + "SLURM_JOB_CPUS_PER_NODE=2(x3); SLURM_CPUS_PER_TASK=0": "not a number above 0",
		"SLURM_JOB_ID=7":                                               "SLURM_JOB_NODELIST is not set",
		"SLURM_JOB_NODELIST=n[1-99999999]":                             "past the limit",
		"PBS_NODEFILE=gone":                                            "cannot read PBS's allocation from PBS_NODEFILE: open gone",
		"PE_HOSTFILE=empty":                                            "no hosts",
		"LSB_MCPU_HOSTS=a 2 b":                                         "not pairs",
		"LSB_MCPU_HOSTS=a b":                                           "not a number",
	} {
		assert.Contains(t, detect(t, environment), want, environment)
	}
}

func FuzzCounts(f *testing.F) {
	f.Add("72(x2),36")
	f.Add("a 2 b 1")
	f.Fuzz(func(t *testing.T, text string) {
		counts, err := parseCounts(text)
		require.Equal(t, err == nil, len(counts) >= 1 && len(counts) <= hostfile.MaxHosts)
		for _, count := range counts {
			require.True(t, count >= 0 && count <= hostfile.MaxSlots)
		}
		for _, read := range []func(string) ([]hostfile.Entry, error){hostsWithCounts, hostForEachSlot} {
			hosts, err := read(text)
			require.Equal(t, err == nil, hosts != nil)
		}
	})
}
