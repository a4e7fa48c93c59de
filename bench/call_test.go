package bench

import (
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/param"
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
		t.Setenv(secretEnv, c.secret)
		t.Setenv(secretFileEnv, c.file)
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

var exampleHost = []hostAddress{
	{"lo", netip.MustParsePrefix("127.0.0.1/8")}, {"eth0", netip.MustParsePrefix("10.1.0.1/16")}, {"docker0", netip.MustParsePrefix("172.17.0.1/16")},
}

func TestTheServerListensWhereTCPIfAllows(t *testing.T) {
	for _, c := range []struct {
		filter     string
		spansHosts bool
		want       []int
	}{{"", false, []int{0}}, {"", true, []int{0, 1, 2}}, {"10.1.0.0/16", false, []int{1}}, {"^docker0", true, []int{0, 1}}, {"ib0", true, nil}} {
		filter, err := param.ParseFilter(c.filter)
		require.NoError(t, err)
		var want []netip.Addr
		for _, i := range c.want {
			want = append(want, exampleHost[i].prefix.Addr())
		}
		assert.Equal(t, want, pickAddresses(exampleHost, filter, c.spansHosts), c.filter)
	}
}

func TestACallerTriesTheNearestAddressFirst(t *testing.T) {
	addresses := []string{"192.0.2.1:7", "127.0.0.1:7", "172.17.0.1:7", "10.1.0.2:7"}
	assert.Equal(t, []string{"10.1.0.2:7", "192.0.2.1:7"}, nearestFirst(addresses, exampleHost, false))
	assert.Equal(t, "127.0.0.1:7", nearestFirst(addresses, exampleHost, true)[0])
}

func FuzzPortRange(f *testing.F) {
	for _, seed := range []string{"", "7400", "7400 - 7499", "9-1", "-"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, last := portRange(text)
		assert.LessOrEqual(t, first, last)
		if _, _, err := param.Resolve(param.Setting{Name: "tcp_ports", Value: text}); err == nil && strings.TrimSpace(text) != "" {
			assert.Positive(t, first)
			assert.Less(t, last, 1<<16)
		}
	})
}
