package rendezvous

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/param"
)

const hush = "hush-hush-hush-hush"

// setVariables describes a good rank, and then applies changes of the form "NAME=value".
func setVariables(t *testing.T, changes ...string) {
	good := []string{"RENDEZVOUS=node1:7400", "RANK=1", "SIZE=4", "SECRET=" + hush, "SECRET_FILE=", "RENDEZVOUS_TIMEOUT="}
	for _, variable := range append(good, changes...) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("VOLLEY_"+name, value)
	}
}

func TestVariablesAsPeopleTypeThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(hush+"\r\n"), 0o600))
	setVariables(t, "RANK= 01\r", "SECRET=", "SECRET_FILE="+path, "RENDEZVOUS_TIMEOUT=90S")
	c, err := FromEnvironment()
	require.NoError(t, err)
	assert.Equal(t, Config{Rank: 1, Size: 4, Address: "node1:7400", Secret: []byte(hush), Timeout: 90 * time.Second}, c)
	assert.Empty(t, param.FromEnviron([]string{"VOLLEY_SECRET=" + hush, "VOLLEY_RANK=1"}))
}

func TestBadVariablesAreNamed(t *testing.T) {
	for changes, want := range map[string]string{
		"RANK= SIZE=":                            "needs VOLLEY_RANK and VOLLEY_SIZE",
		"RANK=4":                                 "ranks count from 0",
		"SIZE=-1":                                `VOLLEY_SIZE="-1"`,
		"RENDEZVOUS=node1":                       "host and a port",
		"RENDEZVOUS=:7400":                       "host and a port",
		"RENDEZVOUS=node1:0":                     "host and a port",
		"RENDEZVOUS=fd00::1:7400":                "[fd00::1]:7400",
		"RENDEZVOUS_TIMEOUT=soon":                `VOLLEY_RENDEZVOUS_TIMEOUT="soon"`,
		"SECRET=":                                "exactly one of",
		"SECRET_FILE=also":                       "exactly one of",
		"SECRET=hush":                            "16 to 4096 bytes",
		"SECRET= SECRET_FILE=" + hush:            "VOLLEY_SECRET_FILE: no such file",
		"SECRET= SECRET_FILE=/dev/zero":          "16 to 4096 bytes",
		"SECRET=" + strings.Repeat("hush", 2000): "16 to 4096 bytes",
	} {
		setVariables(t, strings.Fields(changes)...)
		_, err := FromEnvironment()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hush")
	}
}

func TestWhereRankZeroListens(t *testing.T) {
	for address, want := range map[string]struct {
		address     string
		distributed bool
	}{
		"127.0.0.1:7400": {"127.0.0.1:7400", false},
		"[::1]:7400":     {"[::1]:7400", false},
		"LocalHost:7400": {"LocalHost:7400", false},
		"10.0.0.1:7400":  {"10.0.0.1:7400", true},
		"node1:7400":     {":7400", true},
	} {
		got, distributed := (&Config{Address: address}).listenAddress()
		assert.Equal(t, want.address, got)
		assert.Equal(t, want.distributed, distributed, address)
	}
}
