package bind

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
	to := func(text string) (b Binding) {
		require.NoError(t, b.Set(text))
		return b
	}
	core, share := to("core"), to("share")
	for _, c := range []struct {
		binding Binding
		allowed []int
		ranks   int
		want    string
	}{
		{core, some, 4, "0,8 1,9 2 0,8"},
		{share, some, 1, "0-2,8-9"},
		{share, some, 2, "0,8 1-2,9"},
		{share, some, 4, "0 8 1 2,9"},
		{share, some, 6, "0 8 1 9 2 0"},
		{to("hwthread"), some, 6, "0 8 2 1 9 0"},
		{to("socket"), some, 3, "0,2,8 1,9 0,2,8"},
		{to("numa"), all, 3, "0,2,8,10 4,6,12,14 1,3,9,11"},
		{to("l2cache"), all, 2, "0,8 2,10"},
		{to("l3cache"), some, 2, "0,2,8 1,9"},
		{to("core:2"), all, 3, "0,2,8,10 4,6,12,14 1,3,9,11"},
		{Binding{To: proc.Core, MapBy: proc.Socket}, []int{0, 1, 3, 5}, 5, "0 1 3 5 0"},
		{Binding{To: proc.Core, MapBy: proc.Socket, PerPart: 3, Parts: 2}, some, 5, "0,8 2 0,8 1,9 1,9"},
		{to("core:4"), some, 1, "there are too few CPUs for even one rank"},
		{to("core:no-overload"), some, 4, "4 ranks need CPUs of their own, and there is room for 3"},
		{Binding{MapBy: proc.Socket, PerPart: 3, Parts: 1}, all, 3,
			"ppr:3:socket needs hosts like the launcher's, whose count is 1, and this one's is 2; use -ppn with --map-by socket"},
	} {
		cpus, err := c.binding.Divide(proc.Topology{CPUs: c.allowed, Files: files}, c.ranks)
		var got []string
		for _, list := range cpus {
			got = append(got, CPUList(list))
		}
		if err != nil {
			got = []string{err.Error()}
		}
		assert.Equal(t, c.want, strings.Join(got, " "), "%#v", c.binding)
	}
}

// FuzzBinding checks that a binding keeps ranks to the allowed CPUs.
func FuzzBinding(f *testing.F) {
	f.Add("Package:overload-allowed,if-supported", uint8(3), uint8(0))
	f.Add("core:2:report", uint8(5), uint8(3))
	topology := proc.Topology{CPUs: []int{0, 1, 2, 5, 6}, Files: testenv.CPUFiles(8, func(cpu int) (core, node, socket int) { return cpu / 2, cpu / 4, 0 })}
	f.Fuzz(func(t *testing.T, text string, ranks, perPart uint8) {
		var b Binding
		if b.Set(text) != nil {
			return
		}
		if perPart > 0 {
			b.MapBy, b.PerPart, b.Parts, b.Fill = proc.NUMA, int(perPart/2), 2, perPart%2 == 1
		}
		cpus, _ := b.Divide(topology, int(ranks))
		for _, list := range cpus {
			require.NotEmpty(t, list)
			require.Subset(t, topology.CPUs, list)
		}
	})
}
