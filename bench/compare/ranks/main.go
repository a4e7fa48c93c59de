// Ranks is volley's side of the comparison: the cases, method and arguments of ../c/ranks.c, through
// the public API with default settings. A test with the suffix "+alloc" takes its buffers from
// Process.Alloc.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/volley/volley"
)

const (
	window      = 64
	threadTrips = 200
)

var (
	ctx     = context.Background()
	world   *volley.Comm
	rank    int
	out, in []byte
	signal  = make([]byte, 1)
	reqs    []volley.Request
	budget  float64 // seconds in the timed part of one case
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// slowest returns the largest of every rank's value, and so acts as a barrier too.
func slowest(mine float64) float64 {
	value := []float64{mine}
	if rank != 0 {
		send(0, 4, volley.Bytes(value))
		recv(0, 4, volley.Bytes(value))
		return value[0]
	}
	for peer := 1; peer < world.Size(); peer++ {
		recv(peer, 4, volley.Bytes(value))
		mine = max(mine, value[0])
	}
	value[0] = mine
	for peer := 1; peer < world.Size(); peer++ {
		send(peer, 4, volley.Bytes(value))
	}
	return mine
}

func timed(round func(int), n, rounds int) float64 {
	slowest(0)
	start := time.Now()
	for range rounds {
		round(n)
	}
	return slowest(time.Since(start).Seconds())
}

func secondsPerRound(round func(int), n int) float64 {
	round(n)
	rounds := 1
	s := timed(round, n, rounds)
	for ; s < budget/5; s = timed(round, n, rounds) {
		rounds *= 2
	}
	rounds = int(float64(rounds)*budget/s) + 1
	return timed(round, n, rounds) / float64(rounds)
}

func measure(test string, n int) float64 {
	switch test {
	case "latency":
		return secondsPerRound(latency, n) / 2 * 1e6
	case "echo":
		return secondsPerRound(echo, n) / 2 * 1e6
	case "bw":
		return float64(n) * window / secondsPerRound(stream, n) / 1e6
	case "rate":
		return window / secondsPerRound(stream, n) / 1e6
	case "match":
		return secondsPerRound(match, n) / float64(n) * 1e6
	case "threads":
		return 2 * float64(n) * threadTrips / secondsPerRound(threads, n) / 1e6
	case "barrier":
		return secondsPerRound(barrier, n) * 1e6
	case "allreduce":
		return secondsPerRound(allreduce, n) * 1e6
	case "alltoall":
		return secondsPerRound(alltoall, n) * 1e6
	}
	log.Fatalf("unknown test %q", test)
	return 0
}

// buffer returns size bytes that hold the float64 value 1.
func buffer(p *volley.Process, size int, shared bool) []byte {
	buf := make([]byte, size)
	if shared {
		var err error
		buf, err = p.Alloc(size)
		check(err)
	}
	values := volley.Slice[float64](buf)
	for i := range values {
		values[i] = 1
	}
	return buf
}

func main() {
	p, err := volley.Init(ctx)
	check(err)
	world = p.World()
	rank = world.Rank()
	budget, err = strconv.ParseFloat(os.Args[1], 64)
	check(err)
	for _, arg := range os.Args[2:] {
		test, number, _ := strings.Cut(arg, ":")
		test, shared := strings.CutSuffix(test, "+alloc")
		n, err := strconv.Atoi(number)
		check(err)
		size := (n*max(world.Size(), 8)/4096 + 1) * 4096
		out, in = buffer(p, size, shared), buffer(p, size, shared)
		reqs = make([]volley.Request, 1<<16)
		if value := measure(test, n); rank == 0 {
			fmt.Printf("%s %.6g\n", arg, value)
		}
	}
	slowest(0)
	check(p.Close())
}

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
