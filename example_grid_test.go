package volley_test

import (
	"fmt"

	"github.com/volley/volley"
)

// The ranks form a cylinder: each row is a ring, and each column has two ends. Every rank passes its number along its row.
func ExampleComm_Grid() {
	ctx, p := initOrExit()
	defer closeOrExit(p)

	grid, err := p.World().Grid(ctx, []int{0, 0}, []bool{false, true})
	panicOn(err)
	left, right := grid.Shift(1, 1)
	mine, got := []int{grid.Rank()}, []int{-1}
	_, err = grid.Sendrecv(ctx, right, 0, volley.Bytes(mine), left, 0, volley.Bytes(got))
	panicOn(err)
	fmt.Println("at", grid.Coords(grid.Rank()), "of", grid.Dims(), "got", got[0])

	above, _ := grid.Shift(0, 1)
	fmt.Println("in the top row:", above == volley.ProcNull)
	panicOn(grid.Free())
	// Output:
	// at [0 0] of [1 1] got 0
	// in the top row: true
}
