package hosts_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
)

func TestFTTellsOfEveryRankOnALostHost(t *testing.T) {
	s := newCluster(t, 2)
	roles := harness.Program("act", "await:2", "await:9", "await:9", "await:2")
	launcher := s.start("h1,h2:2,head", 4, roles, "--ft", "-x", "WHEN_WAITING=waiting\n")
	launcher.Await("waiting", 4)
	require.NoError(t, unix.Kill(find(t, s.Hosts[1], "volley-daemon"), unix.SIGKILL))
	result := launcher.Wait().OK(t)
	assert.Equal(t, []string{"0 [1 2]", "3 [1 2]"}, result.Lines()[:2])
	assert.Regexp(t, `^volley: host h2 was lost, and with it ranks 1, 2: ssh ended.*\n$`, result.Stderr)
}

func TestOnlyTheLaunchersSideOfAPartitionGoesOn(t *testing.T) {
	s := newCluster(t, 2)
	wentOn := filepath.Join(s.Dir, "went-on")
	launcher := s.start("h1,h2", 3, harness.Program("survive", "wait", wentOn), "--ft", "--param", "failure_timeout=3s")
	launcher.Await("waiting", 1)
	s.Hosts[1].Unplug()
	result := launcher.Wait().OK(t)
	assert.Equal(t, []string{"2 survive", "2 survive", "waiting"}, result.Lines())
	assert.Regexp(t, `^volley: host h2 was lost, and with it rank 1: silent for .*s \(failure_timeout is 3s\), and declared failed\n$`, result.Stderr)
	s.RequireIdle()
	assert.NoFileExists(t, wentOn)
}

func TestStalledLauncherAndDaemonJudgeNobody(t *testing.T) {
	s := newCluster(t, 1)
	input, stdin := pipe(t)
	launcher := s.Head.Start(job("h1", 1, harness.Program("script", "pause"), "--ft", "--param", "failure_timeout=1s"), from(input))
	launcher.Await("paused", 1)
	pauseFor(t, 4*time.Second, []int{find(t, s.Hosts[0], "volley-daemon"), launcher.PID()}) // past both limits
	stdin.Close()
	assert.Equal(t, harness.Result{Stdout: "paused\n"}, launcher.Wait())
}
