package launch_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
)

func TestOutputArrivesWhole(t *testing.T) {
	// The grace is over long before the reader has caught up.
	job := harness.Job(4, harness.Program("chatter"), "--grace", "1ms")
	output := harness.Start(t, job, harness.ReadSlowly).Wait().OK(t).Stdout
	require.NoError(t, ranks.CheckChatter(output, 4))
}

func TestLineLongerThanIsHeldArrivesUnchanged(t *testing.T) {
	output := run(t, 1, harness.Shell("head -c 3000000 /dev/zero")).OK(t).Stdout
	assert.Len(t, output, 3_000_000)
	assert.Empty(t, strings.Trim(output, "\x00"))
}

func TestTagOutput(t *testing.T) {
	result := run(t, 2, harness.Shell(`echo one; echo two >&2; printf tail`), "--tag-output").OK(t)
	assert.Equal(t, []string{"[0] one", "[0] tail", "[1] one", "[1] tail"}, result.Lines())
	assert.ElementsMatch(t, []string{"[0] two\n", "[1] two\n", ""}, strings.SplitAfter(result.Stderr, "\n"))
}

func TestPromptShowsAndInputGoesToRankZero(t *testing.T) {
	input, stdin, err := os.Pipe()
	require.NoError(t, err)
	defer input.Close()
	defer stdin.Close()
	script := `if [ $PMI_RANK = 0 ]; then printf 'name? '; read name; echo "hello $name"; else cat >&2; fi`
	job := harness.Start(t, harness.Job(3, harness.Shell(script)), func(cmd *exec.Cmd) { cmd.Stdin = input })
	job.Await("name? ", 1)
	fmt.Fprintln(stdin, "Ada\nnot for the others")
	assert.Equal(t, harness.Result{Stdout: "name? hello Ada\n"}, job.Wait())
}

func TestReaderThatLeavesEndsTheJob(t *testing.T) {
	output, theirs, err := os.Pipe()
	require.NoError(t, err)
	job := harness.Start(t, harness.Job(2, []string{"yes"}), func(cmd *exec.Cmd) { cmd.Stdout = theirs })
	theirs.Close()
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	output.Close()
	assert.Equal(t, harness.Result{Status: 141}, job.Wait())
}

func TestWhatARankLeavesBehind(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "late\n", run(t, 1, harness.Shell("(sleep 0.1; echo late) &"), "--grace", "1h").OK(t).Stdout)
	requireGone(t, pids(t, run(t, 2, harness.Shell("sleep 600 & echo pid $!"), "--grace", "50ms").OK(t).Stdout))
}
