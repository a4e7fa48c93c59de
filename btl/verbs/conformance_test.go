//go:build verbs && linux && cgo

package verbs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/btl/btltest"
	"github.com/volley/volley/cgo/ibverbs"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/testing/rxe"
	"github.com/volley/volley/internal/testing/testenv"
)

// with resolves settings of the form name=value, between spaces.
func with(t testing.TB, settings string) param.Values {
	all := testenv.Params(settings, func(name, value string) param.Setting { return param.Setting{Name: name, Value: value} })
	values, unknown, err := param.Resolve(all...)
	require.NoError(t, err)
	require.Empty(t, unknown)
	return values
}

func TestConformance(t *testing.T) {
	rxe.Need(t)
	rxe.ExpectTraffic(t, 1000)
	btltest.Run(t, func() btl.Transport { return New(param.Values{}, nil) })
}

// Here processes take turns at the ports, so that packets cross from one to another.
func TestConformanceWithFewBuffers(t *testing.T) {
	ports, turn := rxe.Need(t), 0
	if !rxe.InVM() {
		ports = ports[:1] // the others may be on other networks
	}
	rxe.ExpectTraffic(t, 1000)
	btltest.Run(t, func() btl.Transport {
		turn++
		return New(with(t, "verbs_buffers=8 verbs_zero_copy_from=0 verbs_devices="+ports[turn%len(ports)]), nil)
	})
}

func TestConformanceWithoutASharedReceiveQueue(t *testing.T) {
	port := rxe.Need(t)[0]
	queryDevice = func(c *ibverbs.Context) (ibverbs.DeviceAttr, error) {
		attr, err := c.Query()
		attr.MaxSRQWR = 0
		return attr, err
	}
	t.Cleanup(func() { queryDevice = (*ibverbs.Context).Query })
	require.Nil(t, connectPair(t, "").a.link.device.srq)
	btltest.Run(t, func() btl.Transport { return New(with(t, "verbs_buffers=16 verbs_devices="+port), nil) })
}
