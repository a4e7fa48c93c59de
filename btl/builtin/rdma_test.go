//go:build !verbs

package builtin

import (
	"log/slog"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/verbs"
	"github.com/volley/volley/internal/param"
)

// linker is a tcp that only keeps its host.
type linker struct {
	tcpTransport
	host btl.Host
}

func (*linker) Info() btl.Info { return btl.Info{Name: "tcp"} }

func (l *linker) Open(host btl.Host) ([]byte, error) {
	l.host = host
	return nil, nil
}

func TestOneWarningOfAnIdlePort(t *testing.T) {
	for state, warnings := range map[string]int{"4: ACTIVE\n": 1, "1: DOWN\n": 0} {
		var log strings.Builder
		tcp, host := new(linker), joblessHost()
		host.Logger = slog.New(slog.NewTextHandler(&log, nil))
		chosen := []btl.Transport{verbs.New(param.Values{}, nil), tcp}
		warnOfIdleRDMA(chosen, fstest.MapFS{"mlx5_0/ports/2/state": {Data: []byte(state)}})
		_, err := chosen[1].Open(host)
		require.NoError(t, err)
		require.Empty(t, log.String(), "tcp has no link yet")

		for range 3 {
			_, err := tcp.host.Attach(btl.Name{}, nil)
			require.EqualError(t, err, "no job")
		}
		require.Equal(t, warnings, strings.Count(log.String(), "ports=[mlx5_0:2]"), log.String())
	}
}
