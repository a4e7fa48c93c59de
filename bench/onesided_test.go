package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneSidedFiguresCountEachAccessOnce(t *testing.T) {
	for line, want := range map[string]map[string]float64{
		"put_latency -m 1000:1000":  {"latency": 1000},
		"fop_latency":               {"latency": 1000},
		"get_bw -m 1000:1000 -W 16": {"bandwidth": 16},
	} {
		b, _ := mustParse[*sweep](t, line+" -i 1000")
		rows, err := runInProcess(t, b, 2, func(int) func() time.Duration {
			var now time.Duration
			return func() time.Duration { now += time.Second; return now }
		})
		require.NoError(t, err)
		assert.InDeltaMapValues(t, want, rows[0].Values, 1e-6, line)
	}
}
