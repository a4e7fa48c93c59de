package bind

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/volley/volley/internal/sys/proc"
)

// Assign returns the CPUs of each of this host's ranks, or nil if they are not bound.
func (b Binding) Assign(ranks int) (cpus [][]int, err error) {
	if !b.Binds() && b.PerPart == 0 {
		return nil, nil
	}
	topology, err := proc.AllowedCPUs()
	if err != nil && b.IfSupported {
		return nil, nil
	}
	if err == nil {
		cpus, err = b.Divide(topology, ranks)
	}
	if err != nil && b.Binds() {
		return nil, fmt.Errorf("cannot bind to %s: %w", b, err)
	}
	return cpus, err
}

// Divide is Assign for any topology.
func (b Binding) Divide(t proc.Topology, ranks int) ([][]int, error) {
	if b.Share {
		cores, err := t.Groups(proc.Core)
		if err != nil {
			return nil, err
		}
		return share(cores, ranks), nil
	}
	parts, err := b.parts(t)
	if err != nil || !b.Binds() {
		return nil, err
	}
	units, err := b.units(t)
	if err != nil {
		return nil, err
	}
	places, err := b.places(unitsByPart(parts, units), ranks)
	if err != nil {
		return nil, err
	}
	if b.Fill {
		slices.SortStableFunc(places, func(p, q place) int { return p.part - q.part })
	}
	cpus := make([][]int, ranks)
	for rank, p := range places {
		cpus[rank] = p.cpus
	}
	return cpus, nil
}

// share deals out cores evenly, or their hardware threads if there are too few.
func share(cores [][]int, ranks int) [][]int {
	units := cores
	if ranks > len(cores) {
		units = slices.Collect(slices.Chunk(slices.Concat(cores...), 1))
	}
	cpus := make([][]int, ranks)
	for rank := range cpus {
		if ranks > len(units) {
			cpus[rank] = units[rank%len(units)]
		} else {
			cpus[rank] = slices.Concat(units[rank*len(units)/ranks : (rank+1)*len(units)/ranks]...)
		}
	}
	return cpus
}

// parts returns the CPUs of each part that ranks are mapped to.
func (b Binding) parts(t proc.Topology) ([][]int, error) {
	if b.MapBy == "" {
		return [][]int{t.CPUs}, nil
	}
	parts, err := inTopologyOrder(t, b.MapBy)
	if err == nil && b.PerPart > 0 && len(parts) != b.Parts {
		err = fmt.Errorf("ppr:%d:%s needs hosts like the launcher's, whose count is %d, and this one's is %d; use -ppn with --map-by %[2]s",
			b.PerPart, b.MapBy, b.Parts, len(parts))
	}
	return parts, err
}

// units returns the CPUs of each part that ranks are bound to. Single cores go by their CPUs' numbers.
func (b Binding) units(t proc.Topology) ([][]int, error) {
	if b.To == proc.Core && b.Width <= 1 && b.MapBy == "" {
		return t.Groups(proc.Core)
	}
	return inTopologyOrder(t, b.To)
}

// inTopologyOrder returns a level's parts with those of one socket and NUMA node next to each other. Some machines
// number their CPUs across the sockets.
func inTopologyOrder(t proc.Topology, level proc.Level) ([][]int, error) {
	groups, err := t.Groups(level)
	if err != nil {
		return nil, err
	}
	for _, outer := range []proc.Level{proc.NUMA, proc.Socket} {
		parts, err := t.Groups(outer)
		if err != nil {
			return nil, err
		}
		partOf := groupOfCPU(parts)
		slices.SortStableFunc(groups, func(g, h []int) int { return partOf[g[0]] - partOf[h[0]] })
	}
	return groups, nil
}

func groupOfCPU(groups [][]int) map[int]int {
	groupOf := map[int]int{}
	for i, group := range groups {
		for _, cpu := range group {
			groupOf[cpu] = i
		}
	}
	return groupOf
}

// unitsByPart returns the units that overlap each part: those inside it, or the one that it is inside.
func unitsByPart(parts, units [][]int) [][][]int {
	byPart, partOf := make([][][]int, len(parts)), groupOfCPU(parts)
	for _, unit := range units {
		seen := map[int]bool{}
		for _, cpu := range unit {
			if part := partOf[cpu]; !seen[part] {
				seen[part] = true
				byPart[part] = append(byPart[part], unit)
			}
		}
	}
	return byPart
}

// A place is the CPUs for one rank.
type place struct {
	part int
	cpus []int
}

// places returns the place of each rank, given the units of each part.
func (b Binding) places(parts [][][]int, ranks int) ([]place, error) {
	width := cmp.Or(b.Width, 1)
	var all []place
	add := func(part, nth int) {
		all = append(all, place{part, slices.Concat(parts[part][nth*width : (nth+1)*width]...)})
	}
	overloaded := func(count, room int) error {
		switch {
		case room == 0:
			return errors.New("there are too few CPUs for even one rank")
		case count > room && b.NoOverload:
			return fmt.Errorf("%d ranks need CPUs of their own, and there is room for %d", count, room)
		}
		return nil
	}
	if b.PerPart > 0 {
		for rank := range ranks {
			part, nth := rank/b.PerPart%len(parts), rank%b.PerPart
			room := len(parts[part]) / width
			if err := overloaded(nth+1, room); err != nil {
				return nil, fmt.Errorf("in a %s, %w", b.MapBy, err)
			}
			add(part, nth%room)
		}
		return all, nil
	}
	// A part that is full is passed over for as long as another has room.
	for nth, before := 0, -1; len(all) > before; nth++ {
		before = len(all)
		for part, units := range parts {
			if nth < len(units)/width {
				add(part, nth)
			}
		}
	}
	room := len(all)
	if err := overloaded(ranks, room); err != nil {
		return nil, err
	}
	for len(all) < ranks {
		all = append(all, all[len(all)-room])
	}
	return all[:ranks], nil
}
