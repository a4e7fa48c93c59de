package daemon

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/sys/proc"
	"github.com/volley/volley/internal/testing/testenv"
)

func TestDivide(t *testing.T) {
	// The CPUs alternate between two sockets, each with two NUMA nodes of two cores. CPUs n and n+8 are one core.
	files := testenv.CPUFiles(16, func(cpu int) (core, node, socket int) { return cpu % 8, cpu%2*2 + cpu%8/4, cpu % 2 })
	all := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	some := []int{0, 1, 2, 8, 9}
	for _, c := range []struct {
		binding string
		allowed []int
		ranks   int
		want    string
	}{
		{"core", some, 4, "0,8 1,9 2 0,8"},
		{"share", some, 1, "0-2,8-9"},
		{"share", some, 2, "0,8 1-2,9"},
		{"share", some, 4, "0 8 1 2,9"},
		{"share", some, 6, "0 8 1 9 2 0"},
		{"hwthread", some, 6, "0 8 2 1 9 0"},
		{"socket", some, 3, "0,2,8 1,9 0,2,8"},
		{"numa", all, 3, "0,2,8,10 4,6,12,14 1,3,9,11"},
		{"l2cache", all, 2, "0,8 2,10"},
		{"l3cache", some, 2, "0,2,8 1,9"},
		{"core:2", all, 3, "0,2,8,10 4,6,12,14 1,3,9,11"},
		{"core:map-by=socket", []int{0, 1, 3, 5}, 5, "0 1 3 5 0"},
		{"core:map-by=socket:per-part=3:parts=2", some, 5, "0,8 2 0,8 1,9 1,9"},
		{"core:4", some, 1, "there are too few CPUs for even one rank"},
		{"core:no-overload", some, 4, "4 ranks need CPUs of their own, and there is room for 3"},
		{"none:map-by=socket:per-part=3:parts=1", all, 3,
			"ppr:3:socket needs hosts like the launcher's, whose count is 1, and this one's is 2; use -ppn with --map-by socket"},
	} {
		var b Binding
		require.NoError(t, b.Set(c.binding))
		cpus, err := b.Divide(proc.Topology{CPUs: c.allowed, Files: files}, c.ranks)
		var got []string
		for _, list := range cpus {
			got = append(got, CPUList(list))
		}
		if err != nil {
			got = []string{err.Error()}
		}
		assert.Equal(t, c.want, strings.Join(got, " "), c.binding)
	}
}

// FuzzBinding checks that a binding survives its way to a daemon, and keeps ranks to the allowed CPUs.
func FuzzBinding(f *testing.F) {
	f.Add("Package:overload-allowed,if-supported", uint8(3))
	f.Add("core:2:map-by=numa:per-part=1:parts=2:fill:report", uint8(5))
	topology := proc.Topology{CPUs: []int{0, 1, 2, 5, 6}, Files: testenv.CPUFiles(8, func(cpu int) (core, node, socket int) { return cpu / 2, cpu / 4, 0 })}
	f.Fuzz(func(t *testing.T, text string, ranks uint8) {
		var b, again Binding
		if b.Set(text) != nil {
			return
		}
		require.NoError(t, again.Set(b.String()))
		require.Equal(t, b, again)
		cpus, _ := b.Divide(topology, int(ranks))
		for _, list := range cpus {
			require.NotEmpty(t, list)
			require.Subset(t, topology.CPUs, list)
		}
	})
}
