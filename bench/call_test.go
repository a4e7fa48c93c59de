package bench

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/secure"
)

func TestBadCallsNameTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"--rate fast":                   "-rate: want a whole number from 0",
		"--callers 0":                   "-callers: want a whole number from 1 to 1024",
		"--duration 5":                  "-duration: want",
		"--dial=":                       "-dial: want unix:PATH or HOST:PORT",
		"--listen unix:a --dial unix:a": "not both",
		"--listen unix:a --rate 5":      "give -rate to the command that has --dial",
		"-m 128M":                       "takes sizes up to 64 MiB",
		"-m 64M --callers 17":           "lower -m or --callers",
		"":                              "needs at least 2 ranks, not 1",
	} {
		b, err := parse("call " + line)
		if err == nil {
			err = b.Validate(1)
		}
		assert.ErrorContains(t, err, want, line)
	}
}

func TestABadSecretIsExplainedAndNotShown(t *testing.T) {
	long := filepath.Join(t.TempDir(), "long")
	require.NoError(t, os.WriteFile(long, []byte(strings.Repeat("hush", 2000)), 0o600))
	for _, c := range []struct{ secret, file, want string }{
		{"hush", "", "16 to 4096 bytes"}, {"", long, "16 to 4096 bytes"}, {"hush", long, "both are set"}, {"", "hush", "no such file"},
		{"", "", "the same secret at both ends, in VOLLEY_SECRET"},
	} {
		t.Setenv(secure.EnvSecret, c.secret)
		t.Setenv(secure.EnvSecretFile, c.file)
		_, err := secretOptions("127.0.0.1:0")
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "hush")
	}
}

func TestAStaleOrDamagedReplyIsFound(t *testing.T) {
	e := newEchoCaller(nil, 3, 20, false)
	copy(e.reply, e.request)
	assert.NoError(t, e.Check())
	e.reply[19]++
	assert.EqualError(t, e.Check(), "caller 3 got a wrong reply: size 20, byte 19")
	e.Prepare()
	assert.ErrorContains(t, e.Check(), "byte 0")
	e.reply = e.reply[:5]
	assert.ErrorContains(t, e.Check(), "a reply of 5 bytes to a request of 20")

	e = newEchoCaller(nil, 3, 20, true)
	before := slices.Clone(e.request)
	e.Prepare()
	assert.NotEqual(t, before[16:], e.request[16:])
}
