// Package fabrics_test checks, with real processes, what is particular to libfabric and UCX. It has no test
// without their build tags. The script beside it runs it.
package fabrics_test

import (
	"context"
	"testing"

	"github.com/volley/volley/internal/testing/actors"
	"github.com/volley/volley/internal/testing/cable"
	"github.com/volley/volley/internal/testing/fabrics"
	"github.com/volley/volley/internal/testing/harness"
	"github.com/volley/volley/internal/testing/ranks"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	harness.Main(m, harness.Programs{
		"give-up": giveUp, "pause": pause, "depart": depart, "family": family, "gossip": cable.Gossip, "ring": ranks.Ring, "actor": actors.Act,
		"swap-and-wait": swapAndWait,
	})
}

// forever is the context of ranks, which the harness's watchdog ends from outside.
var forever = context.Background()

// onRows gives test the flags of "volley run" for each row.
func onRows(t *testing.T, rows []fabrics.Row, test func(t *testing.T, flags []string)) {
	t.Parallel()
	for _, row := range rows {
		t.Run(row.Name, func(t *testing.T) {
			t.Parallel()
			test(t, testenv.Params("mtl="+row.MTL+" "+row.Params, func(name, value string) string { return "--param=" + name + "=" + value }))
		})
	}
}
