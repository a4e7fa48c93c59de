package volley

import (
	"context"
	"fmt"
	"slices"
)

// A Grid is a communicator whose ranks lie in row-major order on a Cartesian grid: the last coordinate changes fastest.
// Dims, Coords, RankAt and Shift are local. A communicator that is made from a Grid is a plain [Comm].
type Grid struct {
	*Comm
	dims     []int
	periodic []bool // as long as dims
}

// Grid is a collective. Like [Comm.Dup], it returns a new communicator in which every member keeps its rank.
//
// dims has the side of each dimension. Grid fills each 0 in a copy of dims so that the sides are as even as can be, and
// their product must then be c's size. The sides that it fills are in non-increasing order, and the first and last
// differ as little as they can; in a tie, the earlier sides are the smallest possible. Empty dims describe a single
// point, so they suit only a communicator of one.
//
// periodic is nil, or says for each dimension whether it wraps round. All members must arrive at the same grid.
func (c *Comm) Grid(ctx context.Context, dims []int, periodic []bool) (*Grid, error) {
	id := c.nextID()
	defer c.process.expect(id)()
	sides, err := c.collectives.AgreeOnGrid(ctx, dims, periodic)
	if err != nil {
		return nil, err
	}
	g := &Grid{Comm: c.process.newComm(id, c.local, Group{}), dims: sides, periodic: make([]bool, len(sides))}
	copy(g.periodic, periodic)
	g.collectives.Inherit(c.collectives)
	return g, nil
}

// Dims returns the side of each dimension, in a new slice.
func (g *Grid) Dims() []int { return slices.Clone(g.dims) }

// Coords returns where a rank lies, in a new slice. It panics if rank is out of range.
func (g *Grid) Coords(rank int) []int {
	if err := g.local.check(rank); err != nil {
		panic(fmt.Sprint("Grid.Coords: ", err))
	}
	coords := make([]int, len(g.dims))
	for dim, side := range slices.Backward(g.dims) {
		coords[dim], rank = rank%side, rank/side
	}
	return coords
}

// RankAt returns the rank at coords, or [ProcNull] past an edge that does not wrap. In a dimension that wraps, any
// coordinate is valid. It panics unless there is one coordinate for each dimension.
func (g *Grid) RankAt(coords ...int) int {
	if len(coords) != len(g.dims) {
		panic(fmt.Sprintf("Grid.RankAt: the number of coordinates is %d, but the number of dimensions is %d", len(coords), len(g.dims)))
	}
	rank := 0
	for dim, side := range g.dims {
		coord, inside := g.wrap(dim, coords[dim])
		if !inside {
			return ProcNull
		}
		rank = rank*side + coord
	}
	return rank
}

// Shift returns whom to receive from and send to, to move data by steps along dim. Positive steps move it towards higher
// coordinates. Either rank is [ProcNull] if it would lie past an edge that does not wrap. Shift panics if dim is out of range.
func (g *Grid) Shift(dim, steps int) (src, dst int) {
	if dim < 0 || dim >= len(g.dims) {
		panic(fmt.Sprintf("Grid.Shift: there is no dimension %d in a grid with dims %v", dim, g.dims))
	}
	// Reducing steps to at most one side gives the same ranks, and keeps the arithmetic from overflowing.
	if side := g.dims[dim]; g.periodic[dim] {
		steps %= side
	} else {
		steps = max(-side, min(steps, side))
	}
	return g.neighbour(dim, -steps), g.neighbour(dim, steps)
}

// neighbour returns the rank that lies steps from this one along dim, or ProcNull.
func (g *Grid) neighbour(dim, steps int) int {
	stride := 1
	for _, side := range g.dims[dim+1:] {
		stride *= side
	}
	from := g.rank / stride % g.dims[dim]
	to, inside := g.wrap(dim, from+steps)
	if !inside {
		return ProcNull
	}
	return g.rank + (to-from)*stride
}

// wrap brings a coordinate into range if dim is periodic, and reports whether the result is on the grid.
func (g *Grid) wrap(dim, coord int) (wrapped int, inside bool) {
	side := g.dims[dim]
	if g.periodic[dim] {
		coord = (coord%side + side) % side
	}
	return coord, 0 <= coord && coord < side
}
