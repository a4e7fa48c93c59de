package launch_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/modex"
)

const (
	briefTimeout = "failure_timeout=500ms"
	pastTimeout  = 1200 * time.Millisecond
	unanswered   = `volley: rank \d[^\n]* was killed, since it did not answer the launcher for 650ms \(failure_timeout is 500ms\)\n`
)

// stopSelf does not return, since this thread may run on for a moment after the signal.
func stopSelf() {
	_ = unix.Kill(os.Getpid(), unix.SIGSTOP) // cannot fail
	time.Sleep(time.Hour)
}

// finish has rank i end as roles[i] says. It has only a modex, so no rank watches another.
func finish(roles []string) error {
	m, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	role := roles[m.Self().Rank]
	if role == "patient" {
		m.(modex.Timed).SetFailureTimeout(time.Hour)
	}
	if err := m.Fence(forever); err != nil {
		return err
	}
	switch role {
	case "leave":
		m.(modex.Leaver).Leaving()
		fallthrough
	case "stop":
		stopSelf()
	case "patient", "pause":
		fmt.Println("pid", os.Getpid())
		_, _ = os.Stdin.Read(make([]byte, 1))
	case "compute":
		for begun := time.Now(); time.Since(begun) < pastTimeout; {
			continue
		}
	}
	return m.Close()
}

// stopBeforeClose has rank 1 stop while the others are about to close.
func stopBeforeClose([]string) error {
	return ranks.InJob(func(p *volley.Process) error {
		err := p.World().Barrier(forever)
		if p.World().Rank() == 1 {
			stopSelf()
		}
		return err
	})
}

func TestFTEndsRanksThatStopWithNoWatcherLeft(t *testing.T) {
	t.Parallel()
	elsewhere := []string{"--host", "localhost,user@127.0.0.1", "--launch-agent", "sh " + shellAgent(t)}
	for name, c := range map[string]struct {
		n            int
		program      string
		flags        []string
		killed, exit int
	}{
		"all that remain": {n: 4, program: "finish stop close stop stop", killed: 3},
		"inside Close":    {n: 1, program: "finish leave", killed: 1, exit: 137},
		"spawned":         {n: 1, program: "script spawn=2,@finish,stop,stop", killed: 2},
		"another host":    {n: 2, program: "finish close stop", flags: elsewhere, killed: 1},
		"computing":       {n: 2, program: "finish close compute"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := harness.Run(t, c.n, c.program, append(c.flags, "--ft", "--param", briefTimeout)...)
			assert.Equal(t, c.exit, result.Status)
			assert.Regexp(t, fmt.Sprintf("^(%s){%d}$", unanswered, c.killed), strings.TrimSuffix(result.Stderr, "volley: no rank survived\n"))
		})
	}
}

func shellAgent(t *testing.T) (path string) {
	path = t.TempDir() + "/agent"
	require.NoError(t, os.WriteFile(path, []byte(`shift; exec sh -c "$*"`), 0o600))
	return path
}

func TestFTEndsARankThatStopsJustBeforeTheOthersClose(t *testing.T) {
	t.Parallel()
	result := harness.Run(t, 3, "stopBeforeClose", "--ft", "--param", "failure_timeout=1s")
	assert.Regexp(t, `volley: rank 1 .* was killed, since`, result.Stderr)
}

func TestStoppedRanksThatAreSpared(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ ft, role string }{
		"without FT": {"--ft=false", "pause"}, "longer timeout": {"--ft", "patient"}, "suspended": {"--ft", "pause"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			closer := harness.Shell(`"$0" "$@" && echo closed`, harness.Program("finish", c.role, "close")...)
			p, resume := startPaused(t, harness.Job(2, closer, c.ft, "--param", briefTimeout))
			p.Await("closed", 1)
			target := pids(t, p.Await("pid ", 1))[0]
			if name == "suspended" {
				p.Signal(unix.SIGTSTP)
				require.NoError(t, harness.AwaitStop(target))
				target = p.PID()
				require.NoError(t, harness.AwaitStop(target))
			} else {
				require.NoError(t, harness.Stop(target))
			}
			time.Sleep(pastTimeout)
			require.NoError(t, unix.Kill(target, unix.SIGCONT))
			resume()
			assert.Empty(t, p.Wait().OK(t).Stderr)
		})
	}
}

func TestFTDoesNotPingOtherPMIClients(t *testing.T) {
	t.Parallel()
	script := `ask() { echo "cmd=$1" >&$PMI_FD; read -r reply <&$PMI_FD; }
		ask 'init pmi_version=1'; ask barrier_in; [ $PMI_RANK = 0 ] || sleep 1.2; ask finalize; echo $reply`
	result := run(t, 2, []string{"bash", "-c", script}, "--ft", "--param", briefTimeout)
	assert.Equal(t, harness.Result{Stdout: strings.Repeat("cmd=finalize_ack rc=0\n", 2)}, result)
}

// The children give up waiting for their parent to acknowledge Close, and exit.
func TestParentThatWasStoppedSeesThatItsChildrenClosed(t *testing.T) {
	if !testenv.Long() {
		t.Skip("takes 5 s")
	}
	t.Parallel()
	const n = 16
	gate := t.TempDir() + "/gate"
	p := harness.Start(t, byItself(fmt.Sprintf("spawn=%d,@orphan,%s", n, gate), "lost", "kill"))
	children := pids(t, p.Await("pid ", n))
	p.Stop()
	touch(t, gate)
	requireGone(t, children)
	p.Signal(unix.SIGCONT)
	result := p.Wait().OK(t)
	assert.Contains(t, result.Stdout, "exited with status 0")
	assert.Empty(t, result.Stderr)
}
