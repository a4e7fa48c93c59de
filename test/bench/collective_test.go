package bench_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

func TestEveryCollectiveMovesTheRightData(t *testing.T) {
	t.Parallel()
	local := localTransport()
	for _, c := range []struct {
		line, transport string
		sizes           int
	}{
		{"bcast -n 5", local, 19}, {"gather -n 3", "tcp", 19}, {"scatter -n 3", local, 19},
		{"allgather -n 4", local, 19}, {"alltoall -n 3", local, 19},
		{"reduce -n 4", local, 16}, {"allreduce -n 3", "tcp", 16}, {"reduce_scatter -n 5", local, 16},
		{"ibcast -n 3", local, 19}, {"iallgather -n 3", "tcp", 19}, {"ialltoall -n 3", local, 19},
		{"ireduce -n 3", local, 16}, {"osu_iallreduce -n 3 -T mpi_int -t 0", local, 16}, {"ireduce_scatter -n 3", local, 16},
	} {
		t.Run(c.line, func(t *testing.T) {
			t.Parallel()
			result := run(t, "bench "+c.line+" -c -m 0:128k -i 1 -x 1 --param btl="+c.transport).OK(t)
			assert.Empty(t, result.Stderr)
			assert.Contains(t, result.Stdout, "# Transports: "+c.transport+"\n")
			assert.Len(t, rows(result.Stdout), c.sizes)
			assert.Equal(t, c.sizes, strings.Count(result.Stdout, " Pass\n"))
		})
	}
}

func TestCollectiveTablesAreOSUs(t *testing.T) {
	const figure = `[ \d]{17}\.\d\d`
	for line, want := range map[string]string{
		"barrier -i 5": `^# Volley Barrier Latency Test\n# Transports: \w+\n# Avg Latency\(us\)\n[ \d]{14}\.\d\d\n$`,
		"barrier -f":   `\n# Avg Latency\(us\) {5}Min Latency\(us\) {5}Max Latency\(us\)  Iterations\n.{57} {8}1000\n$`,
		"allreduce -m 4 -i 7 -f": `^# Volley Allreduce Latency Test\n# Transports: \w+\n# Datatype: int32.\n` +
			`# Size {9}Avg Latency\(us\) {5}Min Latency\(us\) {5}Max Latency\(us\)  Iterations\n4 {9}(` + figure + `){3} {11}7\n$`,
		"ibarrier -i 5": `^# Volley Non-blocking Barrier Latency Test\n.*\n# Overall\(us\) +Compute\(us\) +Pure Comm.\(us\) +Overlap\(%\)\n` +
			`[ \d]+\.\d\d(` + figure + `){3}\n$`,
		"iallreduce -m 4 -i 5 -f -c --format csv": `^size,overall \(us\),compute \(us\),init \(us\),wait \(us\),pure_comm \(us\),` +
			`overlap \(%\),check\n4(,[\d.]+){6},Pass\n$`,
		"alltoall -m 2: -M 7 -i 1":           `\n# -M leaves out the sizes above 2\n# Size +Avg Latency\(us\)\n2 {9}` + figure + `\n$`,
		"bcast -m 1 -i 9 -f -z --format csv": `^size,latency \(us\),min \(us\),max \(us\),iterations,p50 .*\n1(,[\d.]+){3},9(,[\d.]+){3}\n$`,
	} {
		assert.Regexp(t, want, run(t, "bench "+line).OK(t).Stdout, line)
	}
}

func TestCollectiveUnderALauncherCoversOSUsSizes(t *testing.T) {
	result := harness.Start(t, harness.Job(3, command("bench allgather -i 2 -x 0 -f --format json"))).Wait().OK(t)
	var got struct {
		Version, Ranks int
		Rows           []struct {
			Size   int
			Values struct{ Min, Latency, Max float64 }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &got))
	assert.Equal(t, 1, got.Version)
	assert.Equal(t, 3, got.Ranks)
	require.Len(t, got.Rows, 21)
	for i, row := range got.Rows {
		assert.Equal(t, 1<<i, row.Size)
		assert.IsNonDecreasing(t, []float64{row.Values.Min, row.Values.Latency, row.Values.Max})
	}
}
