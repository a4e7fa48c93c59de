package hosts_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
)

func from(input io.Reader) func(*exec.Cmd) { return func(cmd *exec.Cmd) { cmd.Stdin = input } }

func pipe(t *testing.T) (r, w *os.File) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func TestOutputArrivesWhole(t *testing.T) {
	s := newCluster(t, 2)
	command := job("h1:2,h2:2", 4, harness.Program("chatter"), "--grace", "1ms")
	require.NoError(t, ranks.CheckChatter(s.Head.Start(command, harness.ReadSlowly).Wait().OK(t).Stdout, 4))
}

func TestPromptShowsAndInputGoesToRankZero(t *testing.T) {
	s := newCluster(t, 2)
	input, stdin := pipe(t)
	script := `if [ $PMI_RANK = 0 ]; then printf 'name? '; read name; echo "hello $name" >&2; else cat; fi`
	launcher := s.Head.Start(job("h1:2,h2", 3, harness.Shell(script)), from(input))
	launcher.Await("name? ", 1)
	fmt.Fprintln(stdin, "Ada\nnot for the others")
	assert.Equal(t, harness.Result{Stdout: "name? ", Stderr: "hello Ada\n"}, launcher.Wait())
}

func TestLongInput(t *testing.T) {
	s := newCluster(t, 1)
	data := testenv.Random(0, 5<<20)
	result := s.Head.Start(job("h1", 1, []string{"sha256sum"}), from(bytes.NewReader(data))).Wait()
	assert.Equal(t, harness.Result{Stdout: fmt.Sprintf("%x  -\n", sha256.Sum256(data))}, result)

	endless := harness.Shell(`yes | "$0" "$@"`, job("h1", 1, []string{"head", "-n", "1"})...)
	assert.Equal(t, harness.Result{Stdout: "y\n"}, s.Head.Start(endless).Wait())
}

func TestReaderThatStalls(t *testing.T) {
	hosts := newCluster(t, 2)
	stall := func(t *testing.T) (launcher *harness.Process, output *os.File) {
		s := hosts.share(t)
		output, theirs := pipe(t)
		command := job("h1,h2", 2, []string{"yes"}, "--param", "failure_timeout=1s", "--grace", "100ms")
		launcher = harness.Start(t, s.Head.Command(command...), func(cmd *exec.Cmd) { cmd.Stdout = theirs })
		theirs.Close()
		_, err := output.Read(make([]byte, 1))
		require.NoError(t, err)
		return launcher, output
	}
	t.Run("and leaves", func(t *testing.T) {
		launcher, output := stall(t)
		time.Sleep(4500 * time.Millisecond) // which must not count as silence
		output.Close()
		assert.Equal(t, harness.Result{Status: 141}, launcher.Wait())
	})
	t.Run("and stays", func(t *testing.T) {
		launcher, _ := stall(t)
		launcher.Signal(unix.SIGTERM)
		assert.Equal(t, 143, launcher.Wait().Status)
	})
}

func TestSignals(t *testing.T) {
	s := newCluster(t, 2)
	launcher := s.start("h1:2,h2", 3, harness.Program("signals", "2"), "--grace", "2s")
	launcher.Await("pid ", 3)
	launcher.Signal(unix.SIGUSR1)
	launcher.Await("got user", 3)
	launcher.Signal(unix.SIGTERM)
	result := launcher.Wait()
	assert.Equal(t, 143, result.Status)
	assert.Equal(t, "volley: the job was ended by signal 15 (terminated)\n", result.Stderr)
	for line, count := range map[string]int{"got user": 3, "got terminated": 3, "cleaned up": 2} {
		assert.Equal(t, count, strings.Count(result.Stdout, line), line)
	}
}

// A terminal signals the launcher's whole process group, which must not include ssh.
func TestInterruptsFromATerminal(t *testing.T) {
	s := newCluster(t, 2)
	launcher := s.Head.Start(append([]string{"setsid"}, job("h1,h2", 2, harness.Program("signals", "1"), "--grace", "1h")...))
	launcher.Await("pid ", 2)
	require.NoError(t, unix.Kill(-launcher.PID(), unix.SIGINT))
	launcher.Await("cleaned up", 1)
	launcher.Await("got interrupt", 2)
	require.NoError(t, unix.Kill(-launcher.PID(), unix.SIGINT))
	result := launcher.Wait()
	assert.Equal(t, 130, result.Status)
	assert.Equal(t, 2, strings.Count(result.Stdout, "got interrupt"))
}

func TestStoppedJobIsNotLost(t *testing.T) {
	s := newCluster(t, 1)
	launcher := s.start("h1", 1, harness.Program("signals"), "--param", "failure_timeout=1s")
	launcher.Await("pid ", 1)
	launcher.Signal(unix.SIGTSTP)
	for _, pid := range []int{launcher.PID(), find(t, s.Hosts[0], "signals")} {
		require.NoError(t, harness.AwaitStop(pid))
	}
	time.Sleep(4500 * time.Millisecond)
	launcher.Signal(unix.SIGCONT)
	launcher.Signal(unix.SIGUSR1)
	launcher.Await("got user", 1)
	launcher.Signal(unix.SIGTERM)
	assert.Contains(t, launcher.Wait().Stdout, "cleaned up")
}
