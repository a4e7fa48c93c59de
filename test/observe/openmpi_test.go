package observe_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/observe/prof"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// sendUnevenly is testdata/traffic.c, for at most four ranks.
func sendUnevenly(ctx context.Context, p *volley.Process, broadcast bool) error {
	world, out, in := p.World(), make([]byte, 3<<20), make([]byte, 3<<20)
	rank, n := world.Rank(), world.Size()
	sizes := []int{0, 1, 2, 3, 4, 1023, 1024, 70000 + rank, 3 << 20}
	for step := range n {
		for _, size := range sizes[:9-3*step] {
			if _, err := world.Sendrecv(ctx, (rank+step)%n, 0, out[:size], (rank+n-step)%n, 0, in); err != nil {
				return err
			}
		}
	}
	if broadcast {
		return volley.Bcast(ctx, world, 0, out[:100])
	}
	return nil
}

func TestFilesAreThoseOfOpenMPI(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "traffic")
	mpirun := testenv.Command(t, "mpirun.openmpi")
	if output, err := exec.Command(testenv.Command(t, "mpicc.openmpi"), "-o", program, "testdata/traffic.c").CombinedOutput(); err != nil {
		testenv.Missing(t, "this test needs Open MPI's headers: %v\n%s", err, output)
	}
	// Only between two ranks must both libraries route a broadcast alike.
	for ranks, args := range map[int][]string{4: nil, 2: {"broadcast"}} {
		theirs, ours := filepath.Join(dir, fmt.Sprint("theirs", ranks)), filepath.Join(dir, fmt.Sprint("ours", ranks))
		command := strings.Fields(fmt.Sprint("-n ", ranks, ` --allow-run-as-root --oversubscribe --bind-to none
			--mca pml ob1,monitoring --mca btl self,vader --mca oob_tcp_if_include lo
			--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 --mca pml_monitoring_filename`))
		command = append(append([]string{mpirun}, command...), theirs, program)
		harness.Start(t, append(command, args...)).Wait().OK(t)
		volleytest.Run(t, ranks, func(ctx context.Context, p *volley.Process) error {
			return sendUnevenly(ctx, p, args != nil)
		}, volley.WithParam("monitor_file", ours))

		var want, got prof.Totals
		for rank := range ranks {
			assert.Equal(t, load(t, theirs, rank, &want), load(t, ours, rank, &got), "rank %d of %d", rank, ranks)
		}
		assert.Equal(t, want, got)
		assert.Equal(t, ranks, got.Ranks())
	}
}

// load adds a file to totals, and returns its text up to the sums for each communicator, which volley does not keep.
func load(t *testing.T, prefix string, rank int, totals *prof.Totals) string {
	text, err := os.ReadFile(fmt.Sprintf("%s.%d.prof", prefix, rank))
	require.NoError(t, err)
	require.NoError(t, totals.Read(prefix, strings.NewReader(string(text)), prof.All))
	counts, _, found := strings.Cut(string(text), "# COLLECTIVES\n")
	require.True(t, found)
	return counts
}
