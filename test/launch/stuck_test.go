package launch_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testenv"
)

var particulars = regexp.MustCompile(`(?m)^volley: | \(".*", pid \d+\)|, called by ranks\.Hang at stuck\.go:\d+`)

// ownLines returns what the launcher has printed, without what changes from run to run.
func ownLines(result harness.Result) string {
	lines := regexp.MustCompile(`(?m)^volley: .*\n`).FindAllString(result.Stderr, -1)
	return particulars.ReplaceAllString(strings.Join(lines, ""), "")
}

func TestQuitHasRanksReportFirst(t *testing.T) {
	t.Parallel()
	job, ranks := startAndAwait(t, 6, harness.Wrapped(harness.Program("hang", "flooded", "flood", "self", "closed", "busy")))
	job.Signal(unix.SIGQUIT)
	result := job.Wait()
	assert.Equal(t, 131, result.Status)
	assert.Regexp(t, `^rank 3:
  has called Close
rank 0:
  is in Comm.Recv
  waits to receive from rank 0, tag 9999, in World
  holds an unmatched message from rank 1, tag 0, 3 bytes, in World \(100 times\)
(  holds an unmatched message from rank 1, tag [1-5], 3 bytes, in World
){5}  more unmatched messages: 895
rank 1:
  is in Comm.Ssend
  waits to send to rank 2, tag 5, 1048576 bytes, in World(: it is connecting)?
rank 2:
  is in Comm.Recv
  waits to receive from rank 2, tag 9999, in World
(  holds an unmatched message from rank 1, tag 5, 1048576 bytes, in World
)?each of ranks 4-5:
  is in no call of volley's
the job was ended by signal 3 \(quit\)
$`, ownLines(result))
	assert.Regexp(t, `^volley: rank 3 (?s:.*)SIGQUIT: quit`, result.Stderr, "the stacks follow")
	requireGone(t, ranks)
}

func TestRanksThatCannotReportHoldNothingUp(t *testing.T) {
	t.Parallel()
	job := harness.Start(t, harness.Job(3, harness.Program("hang", "wedged", "barrier", "busy"), "--grace", "50ms"))
	stopped, err := strconv.Atoi(regexp.MustCompile(`rank 2 is (\d+)`).FindStringSubmatch(job.Await(" is ", 3))[1])
	require.NoError(t, err)
	require.NoError(t, harness.Stop(stopped))
	job.Signal(unix.SIGQUIT)
	result := job.Wait()
	assert.Equal(t, 131, result.Status)
	assert.Regexp(t, `^rank 2:
  did not answer: it may be stopped, or starved of processor time
rank 0:
  is in Comm.Recv
  its message layer is locked, .*
rank 1:
  is in Comm.Barrier
(  waits to .* rank [02], .*in a collective on World.*
)+the job was ended by signal 3`, ownLines(result))
	requireGone(t, []int{stopped})
}

func TestTimeoutNamesTheRankThatNeverCalledInit(t *testing.T) {
	t.Parallel()
	const want = "rank 1:\n  has not called Init\neach of ranks 0, 2:\n  is in Init\nthe job ran past its timeout of "
	// On a slow machine, the ranks are still starting at the first few.
	for timeout := 200 * time.Millisecond; ; timeout *= 2 {
		result := run(t, 3, harness.Program("hang", "init", "late", "init"), "--timeout", timeout.String())
		require.Equal(t, 124, result.Status)
		if ownLines(result) == want+timeout.String()+"\n" {
			return
		}
		require.Less(t, timeout, testenv.Patience/4, result.Stderr)
	}
}

func TestQuitOnlyEndsOtherPrograms(t *testing.T) {
	job, _ := startAndAwait(t, 2, harness.Shell(`ulimit -c 0; echo pid $$; exec sleep 600`))
	job.Signal(unix.SIGQUIT)
	result := job.Wait()
	assert.Equal(t, 131, result.Status)
	assert.Equal(t, "volley: the job was ended by signal 3 (quit)\n", result.Stderr)
}

func TestSecondSignalStillEndsTheJobOnce(t *testing.T) {
	job, ranks := startAndAwait(t, 1, harness.Program("hang", "busy"), "--grace", "50ms")
	require.NoError(t, harness.Stop(ranks[0]))
	job.Signal(unix.SIGQUIT)
	job.Signal(unix.SIGTERM)
	result := job.Wait()
	assert.Contains(t, []int{131, 143}, result.Status, "signals that come together have no order")
	assert.Regexp(t, `^(rank 0:\n  did not answer.*\n)?the job was ended by signal .*\n$`, ownLines(result))
	requireGone(t, ranks)
}

func TestSpawnedRanksReportToo(t *testing.T) {
	job, _ := startAndAwait(t, 1, harness.Program("hang", "spawn"))
	job.Signal(unix.SIGQUIT)
	assert.Regexp(t, `(?s)^rank 0:\n.*rank 0 of job 1:\n  is in Comm.Recv\n  waits to receive from rank 0, tag 9999, in World\n`, ownLines(job.Wait()))
}
