package main

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/volleytest"
)

// source has no symmetry, so a block or a halo in the wrong place changes the answer.
func source(x, y float64) float64 { return 1 + 20*x*x + 5*y*x - 3*y }

// serial uses Gauss-Seidel sweeps, and shares no code with solve.
func serial(n int) (u []float64) {
	mesh, h := make([][]float64, n+2), 1/float64(n+1)
	for i := range mesh {
		mesh[i] = make([]float64, n+2)
	}
	for change := 1.0; change > 1e-14; {
		change = 0
		for i := 1; i <= n; i++ {
			for j := 1; j <= n; j++ {
				next := (mesh[i-1][j] + mesh[i+1][j] + mesh[i][j-1] + mesh[i][j+1] + h*h*source(h*float64(j), h*float64(i))) / 4
				change, mesh[i][j] = max(change, math.Abs(next-mesh[i][j])), next
			}
		}
	}
	for _, row := range mesh[1 : n+1] {
		u = append(u, row[1:n+1]...)
	}
	return u
}

func TestAnyNumberOfRanksGivesTheSerialResult(t *testing.T) {
	// The meshes of sides 1 and 2 leave some ranks without a point.
	for _, c := range []struct{ ranks, n int }{{1, 11}, {2, 11}, {4, 11}, {6, 11}, {7, 11}, {9, 11}, {5, 2}, {9, 2}, {4, 1}} {
		t.Run(fmt.Sprintf("%d ranks, side %d", c.ranks, c.n), func(t *testing.T) {
			want := serial(c.n)
			volleytest.Run(t, c.ranks, func(ctx context.Context, p *volley.Process) error {
				grid, err := p.World().Grid(ctx, []int{0, 0}, nil)
				if err != nil {
					return err
				}
				u, iterations, err := solve(ctx, grid, c.n, source, 1e-10)
				if err != nil {
					return err
				}
				assert.LessOrEqual(t, iterations, 5*c.n, "steepest descent would need hundreds")
				if grid.Rank() == 0 {
					assert.InDeltaSlice(t, want, u, 1e-9)
				}
				return nil
			})
		})
	}
}
