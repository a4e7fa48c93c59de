package registry_test

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/harness"
)

func TestJobsShareAServer(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	typed := filepath.Join(t.TempDir(), "typed")
	require.NoError(t, os.WriteFile(typed, []byte(s.uri+"\r\n"), 0o600))
	steps := script("draw", "await tickets 800")
	var results []harness.Result
	for _, p := range []*harness.Process{
		harness.Start(t, harness.Job(2, steps, "--server", "file:"+s.path)),
		harness.Start(t, harness.Job(2, steps, "--server", "FILE:"+typed)),
		harness.Start(t, harness.Job(1, steps, "--server", s.uri)),
		harness.Start(t, harness.Job(1, steps), harness.Env("VOLLEY_SERVER=file:"+s.path)),
		harness.Start(t, harness.Job(1, steps, "-x", "VOLLEY_SERVER=file:"+s.path)),
		harness.Start(t, steps, harness.Env("VOLLEY_SERVER=file:"+typed)),
	} {
		results = append(results, p.Wait())
		assert.Empty(t, results[len(results)-1].Stderr)
	}
	requireTickets(t, 8, results...)
}

func TestAKilledJobLosesItsNamesAndLeavesItsCounters(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	launched := harness.Start(t, s.job(1, "publish a 1", "add n 1", "stay"))
	alone := harness.Start(t, script("publish b 2", "add n 1", "stay"), harness.Env("VOLLEY_SERVER="+s.uri))
	successor := harness.Start(t, s.job(1, "await n 2", "refused a", "lookup b", "take a", "take b", "await n 2"))
	successor.Await("b is 2", 1)
	launched.Signal(syscall.SIGKILL)
	alone.Signal(syscall.SIGKILL)
	successor.Wait().OK(t)
}

func TestDeadServer(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	job := harness.Start(t, s.job(2, "add n 1", "say ready", "outlive"))
	job.Await("ready", 2)
	s.Signal(syscall.SIGKILL)
	s.Wait()
	assert.Equal(t, 2, strings.Count(job.Wait().OK(t).Stdout, "true volley: lookup: peer failed: lost the registry server at 127.0.0.1:"))

	late := harness.Start(t, s.job(1, "say started")).Wait()
	assert.Equal(t, harness.Result{Status: 1, Stderr: late.Stderr}, late)
	assert.Contains(t, late.Stderr, "cannot reach the registry server")
	alone := harness.Start(t, script("say started", "add n 1"), harness.Env("VOLLEY_SERVER="+s.uri)).Wait()
	assert.Equal(t, "started\n", alone.Stdout)
	assert.Contains(t, alone.Stderr, "cannot reach the registry server at 127.0.0.1:")
}

func TestStoppedServerDoesNotHoldClose(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	job := harness.Start(t, script("add n 1", "say ready", "pause"), harness.Env("VOLLEY_SERVER="+s.uri, "VOLLEY_FAILURE_TIMEOUT=2s"))
	job.Await("ready", 1)
	s.Stop()
	job.Signal(syscall.SIGUSR1)
	assert.Contains(t, job.Wait().Stderr, "the registry has not answered: i/o timeout after 2s")
}

func TestStrangersAndWrongSecrets(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(s.Await("listening", 1))
	silent, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer silent.Close()
	browser, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer browser.Close()
	_, err = io.WriteString(browser, "GET / HTTP/1.0\r\n\r\n")
	require.NoError(t, err)
	told, _ := io.ReadAll(browser) // it may be reset
	assert.Empty(t, told)

	wrong := strings.Replace(s.uri, s.secret, strings.Repeat("A", len(s.secret)), 1)
	result := harness.Start(t, harness.Job(1, script("publish a wrong"), "--server", wrong)).Wait()
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stderr, "different secrets")
	harness.Start(t, s.job(1, "publish a right")).Wait().OK(t)
}

func TestSecretIsNeverShown(t *testing.T) {
	t.Parallel()
	s := startServer(t)
	program, cut := script("add n 1"), s.uri[:len(s.uri)-4]
	for _, c := range []struct {
		command []string
		server  string
		status  int
	}{
		{harness.Job(1, program, "--server", cut), "", 2},
		{harness.Job(1, program, "--server", "file:"+s.uri), "", 2},
		{harness.Job(1, program, "--server", ""), s.uri, 2},
		{append(harness.Job(1, program), ":", "--server", s.uri, "-n", "1", "true"), "", 2},
		{harness.Job(1, []string{"env"}, "--server", s.uri), "", 0},
		{harness.Volley("server", s.uri), "", 2},
		{harness.Volley("info"), s.uri, 0},
		{program, cut, 1},
		{program, s.uri, 0},
	} {
		result := harness.Start(t, c.command, harness.Env("VOLLEY_SERVER="+c.server, "VOLLEY_VERBOSE=on")).Wait()
		assert.Equal(t, c.status, result.Status, result.Stderr)
		assert.NotContains(t, result.Stdout+result.Stderr, s.secret)
	}
	s.Signal(syscall.SIGINT)
	result := s.Wait().OK(t)
	assert.NotContains(t, result.Stdout+result.Stderr, s.secret)
}

func TestURIFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "uri")
	require.NoError(t, os.WriteFile(path, []byte("stale"), 0o644))
	first := startServerAt(t, path)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	second := startServerAt(t, path)
	assert.NotEqual(t, first.secret, second.secret)
	first.Signal(syscall.SIGTERM)
	first.Wait().OK(t)
	assert.FileExists(t, path)
	second.Signal(syscall.SIGTERM)
	second.Wait().OK(t)

	for bad, why := range map[string]string{dir: "no regular file", dir + "/none/uri": "no such file", "-": "must name a file"} {
		result := harness.Start(t, harness.Volley("server", "--report-uri", bad), harness.Env("VOLLEY_TCP_IF=127.0.0.1/32")).Wait()
		assert.NotZero(t, result.Status)
		assert.Contains(t, result.Stderr, why)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}
