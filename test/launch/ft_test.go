package launch_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/testbed"
	"github.com/volley/volley/modex"
)

// printFT says whether the modex offers what needs a launcher that goes on.
func printFT([]string) error {
	m, err := modex.Detect(forever)
	if err != nil {
		return err
	}
	_, tells := m.(modex.Failures)
	_, enforces := m.(modex.Enforcer)
	fmt.Println(tells, enforces, os.Getenv("VOLLEY_FT") != "")
	return errors.Join(m.Fence(forever), m.Close())
}

// ftByOption asks for fault tolerance behind the launcher's back.
func ftByOption([]string) error {
	p, err := volley.Init(forever, volley.WithParam("ft", "on"))
	if err != nil {
		return err
	}
	if p.World().Rank() == 1 {
		os.Exit(3)
	}
	_, _ = p.World().Recv(forever, 1, 0, nil)
	return p.Close()
}

// delayAbort copies its input to its output, and holds up the news of an abort.
func delayAbort([]string) error {
	for buf := make([]byte, 64<<10); ; {
		n, _ := os.Stdin.Read(buf)
		if n == 0 {
			return nil
		}
		if bytes.Contains(buf[:n], []byte("aborted the job")) {
			time.Sleep(2 * time.Second)
		}
		if _, err := os.Stdout.Write(buf[:n]); err != nil {
			return err
		}
	}
}

func TestWaysToAskForFT(t *testing.T) {
	const on = "true true true\n"
	assert.Equal(t, on, harness.Run(t, 1, "printFT", "--ft").OK(t).Stdout)
	assert.Equal(t, on, harness.Run(t, 1, "printFT", "--param", "FT=On").OK(t).Stdout)
	assert.Equal(t, on, harness.Start(t, harness.Job(1, harness.Program("printFT")), harness.Env("VOLLEY_FT=1")).Wait().OK(t).Stdout)
	assert.Equal(t, "false false false\n", harness.Run(t, 1, "printFT").OK(t).Stdout)
	assert.Equal(t, 3, harness.Run(t, 3, "ftByOption").Status)
}

func TestFTReportsEachLossOnceAndTellsEverybody(t *testing.T) {
	for name, c := range map[string]struct {
		roles        string
		status       int
		told, stderr string
	}{
		"exit":      {"await:1 exit:3 await:1", 0, "0 [1]\n2 [1]", `rank 1 .* exited with status 3`},
		"no Close":  {"exit:0 await:1", 0, "1 [0]", `rank 0 .* exited without calling Close`},
		"two":       {"kill await:2 kill", 0, "1 [0 2]", `rank [02] .* signal 9 \(killed\)\nvolley: rank [02] .* signal 9 \(killed\)`},
		"accused":   {"accuse:1 sleep await:1", 0, "0 [1]\n2 [1]", `rank 1 .* was killed, since rank 0 declared it failed: it is.late`},
		"bad close": {"close:4 outlive:0", 4, "1 []", `rank 0 .* exited with status 4 after Close`},
		"all":       {"exit:5", 5, "", `rank 0 .* exited with status 5\nvolley: no rank survived`},
		"abort":     {"sleep abort sleep", 7, "", `abort at rank 1: enough\nvolley: rank 1 .* aborted the job with status 7`},
	} {
		t.Run(name, func(t *testing.T) {
			roles := strings.Fields(c.roles)
			result := run(t, len(roles), harness.Program("act", roles...), "--ft")
			assert.Equal(t, c.status, result.Status)
			assert.Equal(t, c.told, strings.Join(result.Lines(), "\n"))
			assert.Regexp(t, "^volley: "+c.stderr+"\n$", result.Stderr)
		})
	}
}

func TestOnlyOneOfTwoAccusersIsBelieved(t *testing.T) {
	for range testbed.Size(2, 5) {
		result := run(t, 2, harness.Program("act", "accuse:1", "accuse:0"), "--ft").OK(t)
		require.Regexp(t, `^volley: rank . .* declared it failed: .*\n$`, result.Stderr)
	}
}

func TestAccusedThatHadDiedKeepsItsStatus(t *testing.T) {
	slow := harness.Shell(`"$0" "$@"; status=$?; sleep 0.05; exit $status`, harness.Program("survive", "3")...)
	assert.Regexp(t, `^volley: rank 1 .* exited with status 3\n$`, run(t, 3, slow, "--ft").OK(t).Stderr)
	assert.Regexp(t, `^volley: rank 1 .* was killed by signal 9 \(killed\)\n$`, harness.Run(t, 3, "survive kill", "--ft").OK(t).Stderr)
}

func TestAccusationDoesNotOvertakeAnAbort(t *testing.T) {
	t.Parallel()
	// The agent holds up what its daemon says, so the launcher hears the local rank first.
	agent := filepath.Join(t.TempDir(), "agent")
	require.NoError(t, os.WriteFile(agent, []byte(`shift; sh -c "$*" | `+strings.Join(harness.Program("delayAbort"), " ")), 0o600))
	result := harness.Run(t, 2, "survive abort", "--ft", "--host", "localhost,user@127.0.0.1", "--launch-agent", "sh "+agent,
		"--param", "btl=tcp", "--param", "tcp_if=lo")
	assert.Equal(t, 7, result.Status, result.Stderr)
	assert.Regexp(t, `volley: rank 1 .* aborted the job with status 7\n$`, result.Stderr)
}

func TestStoppedRankIsKilled(t *testing.T) {
	t.Parallel()
	result := harness.Run(t, 3, "survive stop", "--ft", "--param", "failure_timeout=2s").OK(t)
	// The word of a survivor that is closing can overtake the watcher's.
	assert.Regexp(t, `^volley: rank 1 .* declared it failed: (it did not answer .*|the other ranks have given up on it)\n$`, result.Stderr)
	assert.Equal(t, slices.Repeat([]string{"2 survive"}, 2), result.Lines())
}

func TestLossBeforeTheFenceEndsTheJob(t *testing.T) {
	result := run(t, 3, harness.Shell(`[ $PMI_RANK = 1 ] && exit 3; exec "$0" "$@"`, harness.Program("ring")...), "--ft")
	assert.NotZero(t, result.Status)
	assert.Regexp(t, `^volley: rank 1 .* exited with status 3\n`, result.Stderr)
}
