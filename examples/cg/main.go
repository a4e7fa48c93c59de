// Cg solves Poisson's equation on the unit square, with zero on the edges, by conjugate gradients.
// The ranks form a grid, and each owns a block of the mesh. The method is Ghysels and Vanroose's
// pipelined one, whose dot products travel while the ranks swap halos and multiply by the matrix:
//
//	go run ./cmd/volley run -n 6 go run ./examples/cg
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/volley/volley"
)

func main() {
	const n, tolerance = 63, 1e-8
	ctx := context.Background()
	process, err := volley.Init(ctx)
	if err != nil {
		log.Fatal(err)
	}
	grid, err := process.World().Grid(ctx, []int{0, 0}, nil)
	if err != nil {
		log.Fatal(err)
	}
	u, iterations, err := solve(ctx, grid, n, func(_, _ float64) float64 { return 1 }, tolerance)
	if err != nil {
		log.Fatal(err)
	}
	if grid.Rank() == 0 {
		fmt.Printf("after %d iterations on a grid of %v ranks the centre is at %.4f\n", iterations, grid.Dims(), u[n*n/2])
	}
	if err := process.Close(); err != nil {
		log.Fatal(err)
	}
}

// solve finds u with -Δu = f at n by n inner points. Rank 0 gets all of u, row by row.
func solve(ctx context.Context, grid *volley.Grid, n int, f func(x, y float64) float64, tolerance float64) (u []float64, iterations int, err error) {
	own, h := newBlock(grid, n), 1/float64(n+1)
	b := make([]float64, own.rows*own.cols)
	for k := range b {
		row, col := own.point(k)
		b[k] = h * h * f(h*float64(col+1), h*float64(row+1))
	}
	x, iterations, err := conjugateGradients(ctx, own, b, tolerance, 10*n*n)
	if err != nil {
		return nil, 0, err
	}

	// Each rank leaves zeros outside its block, so the sum is the whole mesh.
	u = make([]float64, n*n)
	for k, value := range x {
		row, col := own.point(k)
		u[row*n+col] = value
	}
	return u, iterations, volley.Reduce(ctx, grid.Comm, 0, u, u, volley.Sum)
}

// conjugateGradients solves Ax = b until the residual's norm is at most tolerance times b's.
// Every vector holds only this rank's block.
func conjugateGradients(ctx context.Context, a *block, b []float64, tolerance float64, limit int) (x []float64, iterations int, err error) {
	// r is the residual and p the direction. Recurrences keep w = Ar, s = Ap and z = As, so that
	// an iteration's one product, q = Aw, does not depend on its dot products.
	vector := func() []float64 { return make([]float64, len(b)) }
	x, r, p, w, s, z, q := vector(), vector(), vector(), vector(), vector(), vector(), vector()
	copy(r, b)
	if err := a.multiply(ctx, w, r); err != nil {
		return nil, 0, err
	}

	var alpha, beta, previous, target float64
	for i := range limit {
		dots := []float64{dot(r, r), dot(w, r)}
		sum := volley.Iallreduce(a.grid.Comm, dots, dots, volley.Sum)
		if err := a.multiply(ctx, q, w); err != nil {
			sum.Cancel()
			return nil, 0, err
		}
		if _, err := sum.Wait(ctx); err != nil {
			sum.Cancel()
			return nil, 0, err
		}

		gamma, delta := dots[0], dots[1]
		if i == 0 {
			alpha, target = gamma/delta, tolerance*tolerance*gamma
		} else {
			beta = gamma / previous
			alpha = gamma / (delta - beta*gamma/alpha)
		}
		if gamma <= target { // every rank has the same bits, so all leave together
			return x, i, nil
		}
		previous = gamma
		for k := range x {
			z[k] = q[k] + beta*z[k]
			s[k] = w[k] + beta*s[k]
			p[k] = r[k] + beta*p[k]
			x[k] += alpha * p[k]
			r[k] -= alpha * s[k]
			w[k] -= alpha * z[k]
		}
	}
	return nil, 0, errors.New("conjugate gradients did not converge")
}

func dot(a, b []float64) (sum float64) {
	for k := range a {
		sum += a[k] * b[k]
	}
	return sum
}
