package bench_test

import (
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
		"-mpi", testenv.Command(t, "mpicc.mpich"), "-rounds", "1", "-time", "100us", "-o", dir, "coll", "alloc",
	}
	result := harness.Start(t, compare).Wait().OK(t)
	assert.Regexp(t, `coll +volley +MPICH [\d.]+ +cost\n( +(barrier|allreduce):\d+ +us( +[\d.e+]+){3}\n){3}\n`, result.Stdout)
	assert.Regexp(t, `latency\+alloc:65536 +us( +[\d.e+]+){3}\n`, result.Stdout)

	runs, err := filepath.Glob(filepath.Join(dir, "coll", "*.json"))
	require.NoError(t, err)
	require.Len(t, runs, 2)
	harness.Start(t, append(harness.Volley("bench", "plot", "-o", filepath.Join(dir, "coll.svg")), runs...)).Wait().OK(t)
}
