package spawn

import (
	"context"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func FuzzParseRequest(f *testing.F) {
	r := Request{FT: true, Env: []string{"A=b"}, Commands: []Command{
		{Path: "a", Args: []string{"", "2"}, Env: []string{"C="}, Dir: "d", N: 2, Hosts: []string{"h:2,i"}},
		{Path: "b", Args: []string{}, Env: []string{}, N: 1, Hosts: []string{}},
	}}
	parsed, dir, err := ParseRequest(r.words("/here"))
	require.NoError(f, err)
	require.Equal(f, r, parsed)
	require.Equal(f, "/here", dir)
	f.Add(strings.Join(r.words(""), "|"))
	f.Add("2|a|true|9")
	f.Fuzz(func(t *testing.T, text string) {
		if r, dir, err := ParseRequest(strings.Split(text, "|")); err == nil {
			again, _, err := ParseRequest(r.words(dir))
			require.NoError(t, err)
			assert.Equal(t, r, again)
		}
	})
}

var sleepers = Command{Path: "sleep", Args: []string{"600"}, N: 2}

func descriptors() int {
	open, _ := filepath.Glob("/dev/fd/*")
	return len(open)
}

func TestNothingIsLeft(t *testing.T) {
	ctx := testenv.Watchdog(t)
	round := func() {
		job, err := local{}.Spawn(ctx, Request{Commands: []Command{sleepers}})
		require.NoError(t, err)
		require.NoError(t, job.Err())
		job.Kill()
		require.ErrorContains(t, job.Err(), "signal 9")

		job, err = local{}.Spawn(ctx, Request{Commands: []Command{{Path: "true", N: 1}}})
		require.NoError(t, err)
		job.Release()
		<-job.(*localJob).gone

		_, err = local{}.Spawn(ctx, Request{Commands: []Command{sleepers, {Path: "./nonesuch", N: 1}}})
		require.ErrorIs(t, err, os.ErrNotExist)
		_, err = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		require.ErrorIs(t, err, syscall.ECHILD)
	}
	round() // which opens the runtime's own
	before := descriptors()
	round()
	assert.Equal(t, before, descriptors())
}

func TestReapersDoNotCountAsTheCallers(t *testing.T) {
	pprof.Do(testenv.Watchdog(t), pprof.Labels("caller", "spawning"), func(ctx context.Context) {
		job, err := local{}.Spawn(ctx, Request{Commands: []Command{sleepers}})
		require.NoError(t, err)
		t.Cleanup(job.Kill)
		job.Release()
	})
	assert.Eventually(t, func() bool {
		var profile strings.Builder
		return pprof.Lookup("goroutine").WriteTo(&profile, 1) == nil && !strings.Contains(profile.String(), `"caller":"spawning"`)
	}, testenv.Patience, time.Millisecond)
}
