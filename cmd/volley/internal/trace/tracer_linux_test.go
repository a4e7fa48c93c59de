//go:build amd64 || arm64

package trace

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

func TestFullMapsAreReported(t *testing.T) {
	if err := errors.Join(checkPrivilege(), checkBTF()); err != nil {
		testenv.Missing(t, "%v", err)
	}
	ctx := testenv.Watchdog(t)
	shell := exec.CommandContext(ctx, "sh", "-c", "read line; for i in 1 2 3 4 5; do /bin/true; done")
	input, err := shell.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())
	var tracer Tracer
	defer tracer.Close()
	err = tracer.attach([]int{shell.Process.Pid}, map[string]uint32{bpfMapAccounts: 3, bpfMapCalls: 1, bpfMapDelays: 1})
	input.Close()
	require.NoError(t, errors.Join(err, shell.Wait()))
	tracer.Wait(ctx)

	report, err := tracer.Stop([]Target{{Name: "the shell", PID: shell.Process.Pid}, {Name: "another", PID: -1}})
	require.NoError(t, err)
	gaps := strings.Join(report.Gaps, "\n")
	assert.Contains(t, gaps, "the table of processes was full, so 8 are", "5 forks and 5 execs, with room for 2")
	assert.Contains(t, gaps, "the table of system calls was full")
	assert.Contains(t, gaps, "the table of rivals was full")
	assert.Contains(t, gaps, "another was not seen")
}

func TestAReusedPIDGoesToTheLaterRank(t *testing.T) {
	counts := snapshot{accounts: map[uint32]bpfAccount{
		1: {Pid: 7, OwnPid: 7, Yields: 100},
		2: {Parent: 1, Pid: 7, OwnPid: 7, Yields: 1},
		3: {Pid: 7, OwnPid: 7, Yields: 100},
		4: {Parent: 3, Pid: 7, OwnPid: 7, Yields: 2},
		5: {Parent: 4, Pid: 8, OwnPid: 8, Yields: 3},
	}}
	subjects := counts.report([]Target{{PID: 7}, {PID: 7}}, true).Subjects
	require.Len(t, subjects, 2)
	assert.EqualValues(t, 1, subjects[0].Yields)
	assert.EqualValues(t, 5, subjects[1].Yields)
}
