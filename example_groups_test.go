package volley_test

import (
	"errors"
	"fmt"

	"github.com/volley/volley"
)

// Each rank adds up its share of 1 to 100, and all get the total.
func ExampleAllreduce() {
	ctx, p := initOrExit()
	defer closeOrExit(p)
	world := p.World()

	sum := []int{0}
	for n := 1 + world.Rank(); n <= 100; n += world.Size() {
		sum[0] += n
	}
	panicOn(volley.Allreduce(ctx, world, sum, sum, volley.Sum))
	fmt.Println(sum[0])
	// Output: 5050
}

// The sum goes on while each rank does other work.
func ExampleIallreduce() {
	ctx, p := initOrExit()
	defer closeOrExit(p)
	world := p.World()

	sum := []int{0}
	for n := 1 + world.Rank(); n <= 100; n += world.Size() {
		sum[0] += n
	}
	request := volley.Iallreduce(world, sum, sum, volley.Sum)
	fmt.Println("other work, which must not touch sum")
	_, err := request.Wait(ctx)
	panicOn(err)
	fmt.Println(sum[0])
	// Output:
	// other work, which must not touch sum
	// 5050
}

// Any type without pointers can be an element.
func ExampleBcast() {
	ctx, p := initOrExit()
	defer closeOrExit(p)

	type settings struct {
		Steps     int
		Tolerance float64
	}
	shared := make([]settings, 1)
	if p.World().Rank() == 0 {
		shared[0] = settings{Steps: 50, Tolerance: 0.01}
	}
	panicOn(volley.Bcast(ctx, p.World(), 0, shared))
	fmt.Printf("%+v\n", shared[0])
	// Output: {Steps:50 Tolerance:0.01}
}

// Rank 0 deals two numbers to each rank, and collects their squares.
func ExampleScatter() {
	ctx, p := initOrExit()
	defer closeOrExit(p)
	world := p.World()

	var all []int // only the root needs it
	for i := 0; world.Rank() == 0 && i < 2*world.Size(); i++ {
		all = append(all, i+2)
	}
	own := make([]int, 2)
	panicOn(volley.Scatter(ctx, world, 0, all, own))
	own[0], own[1] = own[0]*own[0], own[1]*own[1]
	panicOn(volley.Gather(ctx, world, 0, own, all))
	fmt.Println(all)
	// Output: [4 9]
}

// The ranks form rows of four, each with a communicator of its own.
func ExampleComm_Split() {
	ctx, p := initOrExit()
	defer closeOrExit(p)

	rank := p.World().Rank()
	row, err := p.World().Split(ctx, rank/4, rank)
	panicOn(err)
	fmt.Printf("row %d, place %d of %d\n", rank/4, row.Rank(), row.Size())
	panicOn(row.Free())
	// Output: row 0, place 0 of 1
}

// A rank that meets a failure revokes, which interrupts the others. The survivors go on without the dead.
func ExampleComm_Shrink() {
	ctx, p := initOrExit()
	defer closeOrExit(p)
	team, err := p.World().Dup(ctx)
	panicOn(err)

	team.Revoke() // as after volley.ErrProcFailed
	if err := team.Barrier(ctx); errors.Is(err, volley.ErrRevoked) {
		survivors, err := team.Shrink(ctx)
		panicOn(err)
		panicOn(team.Free())
		team = survivors
	}
	fmt.Println("survivors:", team.Size(), team.Barrier(ctx))
	// Output: survivors: 1 <nil>
}

// Ranks draw tickets from a counter in rank 0's memory, and rank 0 takes no part.
func ExampleComm_NewWindow() {
	ctx, p := initOrExit()
	defer closeOrExit(p)

	window, err := p.World().NewWindow(ctx, 8)
	panicOn(err)
	for range 2 {
		ticket, err := window.FetchAdd(ctx, 0, 0, 1)
		panicOn(err)
		fmt.Println("ticket", ticket)
	}
	panicOn(window.Free(ctx))
	// Output:
	// ticket 0
	// ticket 1
}

// Lookup waits until the name has been published.
func ExampleRegistry() {
	ctx, p := initOrExit()
	defer closeOrExit(p)

	if p.World().Rank() == 0 {
		panicOn(p.Registry().Publish(ctx, "input", "prices.csv"))
	}
	input, err := p.Registry().Lookup(ctx, "input")
	panicOn(err)
	fmt.Println(input)
	panicOn(p.World().Barrier(ctx)) // the name ends with rank 0
	// Output: prices.csv
}
