package trace_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testbed"
)

func TestAWrapperIsFollowed(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"child":         `"$@" 4000; "$@" 8000 join; "$@" 4000`,
		"exec":          `"$@" 4000; exec "$@" 8000`,
		"pid namespace": `"$@" 4000; unshare --pid --kill-child "$@" 8000 join; :`,
		"never in Init": `"$@" 4000; "$@" 4000; :`,
	} {
		t.Run(name, func(t *testing.T) {
			r := traced(t, "-n", 1, "sh", "-c", script, "sh", harness.Program("call"))
			assert.Regexp(t, `getppid 800\d,`, r.details("rank 0").text) // sh makes one
		})
	}
}

func TestGoRunIsFollowed(t *testing.T) {
	t.Parallel()
	r := traced(t, "-n", 1, "go", "run", "github.com/volley/volley/examples/ring")
	assert.Contains(t, r.text, `rank 0: "ring", pid`)
}

func spawn([]string) error {
	return ranks.InJob(func(p *volley.Process) error {
		child := harness.Program("call", "8000", "join")
		_, err := p.World().Spawn(forever, 0, volley.Command{Path: child[0], Args: child[1:], N: 1})
		return err
	})
}

func TestSpawnedRanksAreApart(t *testing.T) {
	t.Parallel()
	r := traced(t, "-n", 1, harness.Program("spawn"))
	assert.Regexp(t, `getppid 800\d,`, r.details("job 1 rank 0").text)
	assert.Less(t, r.count("rank 0", "syscalls"), r.count("job 1 rank 0", "syscalls"))
}

func TestTheStatusIsTheJobs(t *testing.T) {
	t.Parallel()
	for status, words := range map[int][]string{
		7:   {"-n", "1", "sh", "-c", "exit 7"},
		124: {"--timeout", "50ms", "-n", "1", "sleep", "100"},
		127: {"-n", "1", "/no/such/program"},
	} {
		result := harness.Start(t, tracing(t, words)).Wait()
		assert.Equal(t, status, result.Status, result.Stderr)
		if status == 7 {
			assert.Contains(t, result.Stderr, `rank 0: "sh"`)
		}
	}
}

func TestAnInterruptedJobIsReported(t *testing.T) {
	t.Parallel()
	p := harness.Start(t, tracing(t, "-n", 2, "sh", "-c", "echo ready; exec sleep 100"))
	p.Await("ready", 2)
	p.Signal(unix.SIGINT)
	result := p.Wait()
	assert.Equal(t, 130, result.Status)
	assert.Contains(t, result.Stderr, "What could have made a message slow")
}

func TestOutputFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "report")
	assert.Equal(t, "hello\n", traced(t, "--output", path, "-n", 1, "echo", "hello").text)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(text), `rank 0: "echo"`)

	result := harness.Start(t, tracing(t, "--output", path+"/under", "-n", 1, "echo", "hello")).Wait()
	assert.Equal(t, harness.Result{Status: 1, Stderr: "volley trace: open " + path + "/under: not a directory\n"}, result)

	result = harness.Start(t, tracing(t, "--output", "/dev/full", "-n", 1, "true")).Wait()
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stderr, "no space left")
}

func TestRanksOnOtherHostsAreSaidToBeLeftOut(t *testing.T) {
	t.Parallel()
	command := tracing(t, "--host", "head,h1", "-n", 2, harness.Program("ring"))
	cluster := testbed.New(t, 1)
	r := reportOf(t, cluster.Head.Start(command))
	assert.Positive(t, r.count("rank 0", "syscalls"))
	assert.NotRegexp(t, `(?m)^rank 1: "`, r.text)
	assert.Contains(t, r.text, "ranks on other hosts are not traced (1 of 2, such as rank 1 on h1)")

	result := cluster.Head.Start(tracing(t, "--host", "h1", "-n", 1, "true")).Wait()
	assert.Equal(t, 2, result.Status)
	assert.Contains(t, result.Stderr, "only ranks on this host are traced")
}
