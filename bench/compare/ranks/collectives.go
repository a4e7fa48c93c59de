package main

import "github.com/volley/volley"

func doubles(b []byte) []float64 { return volley.Slice[float64](b) }

func barrier(int) { check(world.Barrier(ctx)) }

func allreduce(n int) {
	check(volley.Allreduce(ctx, world, doubles(out[:n]), doubles(in[:n]), volley.Sum))
}

func alltoall(n int) {
	check(volley.Alltoall(ctx, world, out[:n*world.Size()], in[:n*world.Size()]))
}

func allgather(n int) { check(volley.Allgather(ctx, world, out[:n], in[:n*world.Size()])) }

// bcast makes each rank the root in turn, so that none can run ahead. So does reduce.
func bcast(n int) {
	for root := range world.Size() {
		check(volley.Bcast(ctx, world, root, in[:n]))
	}
}

func reduce(n int) {
	for root := range world.Size() {
		check(volley.Reduce(ctx, world, root, doubles(out[:n]), doubles(in[:n]), volley.Sum))
	}
}

// computed keeps the compiler from dropping the arithmetic.
var computed = 1.0

// halo does a fixed amount of arithmetic, and then exchanges n bytes with every other rank.
func halo(n int) {
	v := computed
	for range 200000 {
		v = v*0.999 + 1
	}
	computed = v
	pending := reqs[:0]
	for r := range world.Size() {
		if r != rank {
			pending = append(pending, world.Irecv(r, 5, in[r*n:][:n]), world.Isend(r, 5, out[:n]))
		}
	}
	check(volley.WaitAll(ctx, pending))
}
