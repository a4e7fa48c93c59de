package shm_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/btltest"
	"github.com/volley/volley/btl/shm"
	"github.com/volley/volley/internal/param"
)

func TestConformance(t *testing.T) {
	for _, size := range []string{"0", "2KiB"} {
		t.Run("ring "+size, func(t *testing.T) {
			params, _, err := param.Resolve(param.Setting{Name: "shm_ring_size", Value: size})
			require.NoError(t, err)
			btltest.Run(t, func() btl.Transport { return shm.New(params) })
		})
	}
}
