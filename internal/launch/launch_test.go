package launch

import (
	"bytes"
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	RunHelperIfAsked()
	if len(os.Args) > 2 && os.Args[1] == fakeDaemonFlag {
		runFakeDaemon(os.Args[2])
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0") // for the daemons
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop"))
}

func shell(n int, script string) []Program {
	return []Program{{Path: "sh", Args: []string{"-c", script}, N: n}}
}

func TestRunWithReadersAndWriters(t *testing.T) {
	var stdout, stderr bytes.Buffer
	status, err := Run(testenv.Watchdog(t), Job{
		Programs: shell(1, `cat; echo "$WORD" >&2; exit 5`),
		Env:      []string{"WORD=first", "WORD=last"},
		Stdin:    strings.NewReader("input"),
		Stdout:   &stdout,
		Stderr:   &stderr,
	})
	require.NoError(t, err)
	assert.Equal(t, 5, status)
	assert.Equal(t, "input", stdout.String())
	assert.Regexp(t, `^last\nvolley: rank 0 .* exited with status 5\n$`, stderr.String())
}

func TestRunDoesNotWaitForInput(t *testing.T) {
	input, never := io.Pipe()
	defer func() { _ = never.Close() }()
	status, err := Run(testenv.Watchdog(t), Job{Programs: shell(2, "true"), Stdin: input})
	require.NoError(t, err)
	assert.Zero(t, status)
}

type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write(b []byte) (int, error) {
	cancel()
	return len(b), nil
}

func TestContextKillsTheJob(t *testing.T) {
	ctx, cancel := context.WithCancel(testenv.Watchdog(t))
	defer cancel()
	status, err := Run(ctx, Job{Programs: shell(2, "trap '' TERM; echo up; sleep 600"), Stdout: cancelOnWrite(cancel)})
	require.ErrorIs(t, err, context.Canceled)
	assert.NotZero(t, status)
}

func TestTagsSurviveInterruptedLines(t *testing.T) {
	var out bytes.Buffer
	s := &sink{to: &out, tagged: true}
	for i, text := range []string{"name? ", "ok\n\nhalf", "other\n", "rest\n"} {
		require.NoError(t, s.write(source{rank: []int{0, 0, 1, 0}[i]}, []byte(text)))
	}
	assert.Equal(t, "[0] name? ok\n[0] \n[0] half\n[1] other\n[0] rest\n", out.String())
}
