package directory

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzHost(f *testing.F) {
	f.Add(Host{ID: 1 << 63, Name: "node1"}.encode())
	f.Add([]byte("node1"))
	f.Fuzz(func(t *testing.T, record []byte) {
		if host, err := parseHost(record); err == nil {
			require.Equal(t, record, host.encode())
		}
	})
}
