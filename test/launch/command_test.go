package launch_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

func TestSeveralPrograms(t *testing.T) {
	script := `echo "$0 $PMI_RANK/$PMI_SIZE"`
	command := slices.Concat(harness.Job(2, harness.Shell(script, "a")), []string{":", "-np", "1"}, harness.Shell(script, "b"))
	assert.Equal(t, []string{"a 0/3", "a 1/3", "b 2/3"}, harness.Start(t, command).Wait().OK(t).Lines())
}

func TestEachProgramHasItsOwnVariablesAndDirectory(t *testing.T) {
	show := harness.Shell(`echo "$ALL$ONE $PWD"`)
	command := slices.Concat(harness.Job(1, show, "-l", "-x", "ALL=a", "-env", "ONE", "1", "-wdir", "/"),
		[]string{":", "-H", "localhost:2", "-x", "ONE=2", "-wdir", "/dev"}, show, []string{":", "-n", "1"}, show)
	assert.Equal(t, []string{"[0] a1 /", "[1] a2 /dev", "[2] a2 /dev", "[3] a /"}, harness.Start(t, command).Wait().OK(t).Lines())
}

func TestEscapeCodesInACommandStayText(t *testing.T) {
	const code = "\x1b[2J"
	for _, args := range [][]string{{"-" + code}, {"-f", code}, {"-H", code}, {"--mca", "btl_tcp_links", code}, {"--dry-run"}, {"--display-map"}} {
		result := harness.Start(t, harness.Job(1, []string{code}, args...)).Wait()
		assert.Contains(t, result.Stdout+result.Stderr, "[2J", args)
		assert.NotContains(t, result.Stdout+result.Stderr, "\x1b", args)
	}
}

func TestArgumentsAndVariablesStayText(t *testing.T) {
	const odd = "a b'\"$(false)*\xff\n-n"
	command := harness.Job(1, harness.Shell(`printf '%s|%s|%s|%s' "$0" "$SET" "$KEPT" "$VOLLEY_BTL"`, odd),
		"-x", "SET="+odd, "--param", "btl=tcp")
	result := harness.Start(t, command, harness.Env("KEPT=yes", "SET=old", "VOLLEY_BTL=shm")).Wait()
	assert.Equal(t, harness.Result{Stdout: odd + "|" + odd + "|yes|tcp"}, result)
}

func TestBadCommandsStartNothing(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "data"), nil, 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "junk"), []byte("\x00"), 0o755))
	for _, c := range []struct {
		args   []string
		status int
		want   string
	}{
		{nil, 2, "usage: volley COMMAND"},
		{[]string{"walk"}, 2, `unknown command "walk"`},
		{[]string{"run", "--bind-to", "moon", "-n", "1", "echo"}, 2, "none, share, hwthread, core"},
		{[]string{"run", "--param", "wait=never", "-n", "1", "echo"}, 2, `wait="never"`},
		{[]string{"run", "-n", "4096", "echo", ":", "-n", "1", "echo"}, 2, "at most 4096"},
		{[]string{"run", "-n", "1", "echo", ":", "-n", "1", "./nonesuch"}, 127, `cannot run "./nonesuch"`},
		{[]string{"run", "-n", "1", "junk"}, 127, `write "./junk"`},
		{[]string{"run", "-n", "1", "./data"}, 126, "permission denied"},
		{[]string{"run", "-n", "2", "./junk"}, 126, "exec format error"},
	} {
		result := harness.Start(t, harness.Volley(c.args...), func(cmd *exec.Cmd) { cmd.Dir = dir }).Wait()
		assert.Equal(t, c.status, result.Status, c.args)
		assert.Contains(t, result.Stderr, c.want)
		assert.Empty(t, result.Stdout)
	}
}

// The limit decides which call is the first to fail.
func TestRunningOutOfDescriptors(t *testing.T) {
	job := harness.Job(100, []string{"sleep", "600"})
	for limit := 60; limit < 66; limit++ {
		result := harness.Start(t, harness.Shell(fmt.Sprintf(`ulimit -n %d; exec "$0" "$@"`, limit), job...)).Wait()
		assert.Equal(t, 126, result.Status, limit)
		assert.Contains(t, result.Stderr, "ulimit -n", limit)
	}
}
