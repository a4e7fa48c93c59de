// Ranks is volley's side of the comparison: the cases, method and arguments of ../c/ranks.c, through
// the public API with default settings. A test may end in "+VARIANT", which shows the cost of one way to write it in Go.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/volley/volley"
)

var (
	ctx     = context.Background()
	world   *volley.Comm
	rank    int
	out, in []byte
	signal  = make([]byte, 1)
	reqs    = make([]volley.Request, 1<<16)
	budget  float64 // seconds in the timed part of one case
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// slowest returns the largest of every rank's value, and so acts as a barrier too.
func slowest(mine float64) float64 {
	value := []float64{mine}
	check(volley.Allreduce(ctx, world, value, value, volley.Max))
	return value[0]
}

func timed(round func(int), n, rounds int) float64 {
	slowest(0)
	start := time.Now()
	for range rounds {
		round(n)
	}
	return slowest(time.Since(start).Seconds())
}

// roundsInBudget warms up while it finds a number of rounds that fills the budget.
func roundsInBudget(round func(int), n int) int {
	round(n)
	rounds := 1
	s := timed(round, n, rounds)
	for ; s < budget/5; s = timed(round, n, rounds) {
		rounds *= 2
	}
	return int(float64(rounds)*budget/s) + 1
}

func measure(name, variant string, n int) float64 {
	if figure, found := nonblocking[name]; found {
		return figure(n)
	}
	t, known := tests[name]
	start := variants[variant]
	if !known || start == nil {
		log.Fatalf("there is no test %q with the variant %q", name, variant)
	}
	stop := start(&t)
	defer stop()
	rounds := roundsInBudget(t.round, n)
	return t.figure(timed(t.round, n, rounds)/float64(rounds), float64(n))
}

// buffer returns size bytes that hold the float64 value 1.
func buffer(p *volley.Process, size int, shared bool) []byte {
	buf := make([]byte, size)
	if shared {
		buf = must(p.Alloc(size))
	}
	values := volley.Slice[float64](buf)
	for i := range values {
		values[i] = 1
	}
	return buf
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: ranks SECONDS TEST[+VARIANT]:N ...")
	}
	budget = must(strconv.ParseFloat(os.Args[1], 64))
	p := must(volley.Init(ctx))
	world = p.World()
	rank = world.Rank()
	for _, arg := range os.Args[2:] {
		name, number, _ := strings.Cut(arg, ":")
		name, variant, _ := strings.Cut(name, "+")
		n := must(strconv.Atoi(number))
		size := (n*max(world.Size(), 8)/4096 + 1) * 4096
		if name == "fresh" {
			size = freshSpan
		}
		out, in = buffer(p, size, variant == "alloc"), buffer(p, size, variant == "alloc")
		if name == "once" { // the whole job is timed from outside
			alltoall(n)
		} else if value := measure(name, variant, n); rank == 0 {
			fmt.Printf("%s %.6g\n", arg, value)
		}
	}
	slowest(0)
	check(p.Close())
}
