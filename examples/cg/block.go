package main

import (
	"context"

	"github.com/volley/volley"
)

// A block is one rank's rectangle of the mesh. Vectors list its points row by row.
type block struct {
	grid                  *volley.Grid
	top, left, rows, cols int

	// The halo has copies of the neighbours' nearest points. Nothing comes from ProcNull, so it stays zero at an edge.
	north, south, west, east []float64
	firstCol, lastCol        []float64 // packed for sending
}

func newBlock(grid *volley.Grid, n int) *block {
	b := &block{grid: grid}
	dims, at := grid.Dims(), grid.Coords(grid.Rank())
	b.top, b.rows = share(n, dims[0], at[0])
	b.left, b.cols = share(n, dims[1], at[1])
	b.north, b.south = make([]float64, b.cols), make([]float64, b.cols)
	b.west, b.east = make([]float64, b.rows), make([]float64, b.rows)
	b.firstCol, b.lastCol = make([]float64, b.rows), make([]float64, b.rows)
	return b
}

// share divides n points into parts. The first parts take one more. With more parts than points, the last have none.
func share(n, parts, part int) (start, length int) {
	startOf := func(part int) int { return part*(n/parts) + min(part, n%parts) }
	return startOf(part), startOf(part+1) - startOf(part)
}

// point returns where element k of a vector lies in the whole mesh.
func (b *block) point(k int) (row, col int) { return b.top + k/b.cols, b.left + k%b.cols }

// exchange fills the halo from the neighbours' parts of v. An empty block sends nothing but zeros, as an edge would.
func (b *block) exchange(ctx context.Context, v []float64) error {
	var firstRow, lastRow []float64
	if len(v) > 0 {
		firstRow, lastRow = v[:b.cols], v[len(v)-b.cols:]
		for i := range b.rows {
			b.firstCol[i], b.lastCol[i] = v[i*b.cols], v[(i+1)*b.cols-1]
		}
	}
	const tag = 0
	g := b.grid
	north, south := g.Shift(0, 1)
	west, east := g.Shift(1, 1)
	return volley.WaitAll(ctx, []volley.Request{
		g.Irecv(north, tag, volley.Bytes(b.north)), g.Isend(north, tag, volley.Bytes(firstRow)),
		g.Irecv(south, tag, volley.Bytes(b.south)), g.Isend(south, tag, volley.Bytes(lastRow)),
		g.Irecv(west, tag, volley.Bytes(b.west)), g.Isend(west, tag, volley.Bytes(b.firstCol)),
		g.Irecv(east, tag, volley.Bytes(b.east)), g.Isend(east, tag, volley.Bytes(b.lastCol)),
	})
}

// multiply sets result to Av, where A is the five-point stencil. All ranks call it together.
func (b *block) multiply(ctx context.Context, result, v []float64) error {
	if err := b.exchange(ctx, v); err != nil {
		return err
	}
	at := func(i, j int) float64 {
		switch {
		case i < 0:
			return b.north[j]
		case i == b.rows:
			return b.south[j]
		case j < 0:
			return b.west[i]
		case j == b.cols:
			return b.east[i]
		}
		return v[i*b.cols+j]
	}
	for i := range b.rows {
		for j := range b.cols {
			result[i*b.cols+j] = 4*at(i, j) - at(i-1, j) - at(i+1, j) - at(i, j-1) - at(i, j+1)
		}
	}
	return nil
}
