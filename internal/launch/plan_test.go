package launch

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPreloadLooksFromTheRanksDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("work", 0o700))
	require.NoError(t, os.WriteFile("program", []byte("the launcher's"), 0o700))
	require.NoError(t, os.WriteFile("work/program", []byte("the ranks'"), 0o700))
	work, err := filepath.Abs("work")
	require.NoError(t, err)
	for _, c := range []struct {
		job  Job
		want string
	}{
		{Job{}, "the launcher's"},
		{Job{Dir: "work"}, "the ranks'"},
		{Job{Dir: "only on other hosts"}, "the launcher's"},
		{Job{spawned: true, requesterDir: work}, "the ranks'"},
	} {
		c.job.Preload, c.job.Programs = true, []Program{{Path: "./program", N: 1}}
		p, v := newPlanner(c.job)
		require.Zero(t, v)
		assert.Equal(t, c.want, string(p.images[0]), "in %q", c.job.Dir+c.job.requesterDir)
	}
}
