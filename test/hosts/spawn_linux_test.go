package hosts_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
)

func TestSpawnOnHosts(t *testing.T) {
	s := newCluster(t, 2)
	const where = `sh,-c,echo $PMI_RANK $(hostname) $WORD`
	steps := harness.Program("script", "spawn=1,"+where+" by default", "hosts=H2:2,head", "spawn=3,"+where, "hosts=nonesuch", "spawn=1,true")
	result := s.run("h1", 1, steps, "-x", "WORD=given").OK(t)
	assert.Subset(t, result.Lines(), []string{"0 h1 given by default", "0 h2 given", "1 h2 given", "2 head given"})
	assert.Contains(t, result.Stdout, "error: host nonesuch failed while starting its daemon")
	assert.Empty(t, result.Stderr)
}

func TestPreloadedRankSpawnsItself(t *testing.T) {
	s := newCluster(t, 2)
	launcher := s.start("h1", 1, harness.Program("script", "hosts=h2", "spawn=1,@script,sleep", "lost"), "--preload-binary")
	launcher.Await("pid ", 1)
	child := find(t, s.Hosts[1], "script sleep")
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", child))
	require.NoError(t, err)
	parents, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", find(t, s.Hosts[0], "sleep lost")))
	require.NoError(t, err)
	assert.NotEqual(t, parents, theirs, "each host has its own copy")

	require.NoError(t, unix.Kill(child, unix.SIGKILL))
	result := launcher.Wait()
	assert.Equal(t, 137, result.Status)
	assert.Regexp(t, `^volley: rank 0 of job 1 \(.* on h2\) was killed`, result.Stderr)
}
