package main

import (
	"sync"

	"github.com/volley/volley"
)

func send(dst, tag int, buf []byte) { check(world.Send(ctx, dst, tag, buf)) }

func recv(src, tag int, buf []byte) {
	_, err := world.Recv(ctx, src, tag, buf)
	check(err)
}

func pingpong(tag int, o, i []byte) {
	if rank == 0 {
		send(1, tag, o)
		recv(1, tag, i)
	} else {
		recv(0, tag, i)
		send(0, tag, o)
	}
}

func latency(n int) { pingpong(1, out[:n], in[:n]) }
func echo(n int)    { pingpong(1, in[:n], in[:n]) }

func stream(n int) {
	for j := range window {
		if rank == 0 {
			reqs[j] = world.Isend(1, 2, out[:n])
		} else {
			reqs[j] = world.Irecv(0, 2, in[:n])
		}
	}
	check(volley.WaitAll(ctx, reqs[:window]))
	if rank == 0 {
		recv(1, 3, signal)
	} else {
		send(0, 3, signal)
	}
}

func match(n int) {
	if rank == 1 {
		for j := range n {
			reqs[j] = world.Irecv(0, 10+j, in[8*j:8*j+8])
		}
		send(0, 3, signal)
		check(volley.WaitAll(ctx, reqs[:n]))
		return
	}
	recv(1, 3, signal)
	for j := n - 1; j >= 0; j-- {
		send(1, 10+j, out[:8])
	}
}

func threads(n int) {
	var wg sync.WaitGroup
	for j := range n {
		wg.Go(func() {
			o, i := make([]byte, 8), make([]byte, 8)
			for range threadTrips {
				pingpong(10+j, o, i)
			}
		})
	}
	wg.Wait()
}

func barrier(int) { check(world.Barrier(ctx)) }

func allreduce(n int) {
	check(volley.Allreduce(ctx, world, volley.Slice[float64](out[:n]), volley.Slice[float64](in[:n]), volley.Sum))
}

func alltoall(n int) { check(volley.Alltoall(ctx, world, out[:n*world.Size()], in[:n*world.Size()])) }
