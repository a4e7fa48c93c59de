package tcp

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/btltest"
	"github.com/volley/volley/internal/param"
)

func with(t testing.TB, name, value string) param.Values {
	values, unknown, err := param.Resolve(param.Setting{Name: name, Value: value})
	require.NoError(t, err)
	require.Empty(t, unknown)
	return values
}

func TestConformance(t *testing.T) {
	btltest.Run(t, func() btl.Transport { return New(param.Values{}) })
}

func TestConformanceWhenEncrypted(t *testing.T) {
	btltest.Run(t, func() btl.Transport { return New(with(t, "encrypt", "on")) })
}

func TestConformanceWithSeveralLinks(t *testing.T) {
	btltest.Run(t, func() btl.Transport { return New(with(t, "tcp_links", "3")) })
}
