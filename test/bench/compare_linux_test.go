package bench_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestCompareWritesRunsThatCanBePlotted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	compare := []string{
		"go", "run", "github.com/volley/volley/bench/compare",
		"-mpi", testenv.Command(t, "mpicc.mpich"), "-rounds", "1", "-time", "100us", "-o", dir, "coll", "alloc", "go", "go-bound", "patterns", "nonblocking",
	}
	result := harness.Start(t, compare).Wait().OK(t)
	const row = `\|[^|]+(\| [\d.]+ +){3}\|\n` // both libraries' figures, and the cost
	for group, cases := range map[string]int{"coll": 13, "alloc": 2, "go": 5, "go-bound": 4, "patterns": 15} {
		assert.Regexp(t, fmt.Sprintf(`\| %s: .*\| volley +\| MPICH [\d.]+ +\| Cost +\|\n[-|]+\n(%s){%d}\n`, group, row, cases), result.Stdout)
	}
	assert.Regexp(t, `\| Iallreduce and wait, 1 MiB \(µs\) +(\| [\d.]+ +){3}\|\n`, result.Stdout)
	assert.Regexp(t, `\| Iallreduce overlap, 1 MiB \(%\) +(\| [\d.e-]+ +){2}\| +\|\n`, result.Stdout)

	runs, err := filepath.Glob(filepath.Join(dir, "coll", "*.json"))
	require.NoError(t, err)
	require.Len(t, runs, 2)
	harness.Start(t, append(harness.Volley("bench", "plot", "-o", filepath.Join(dir, "coll.svg")), runs...)).Wait().OK(t)
}
