package coll_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/testing/testenv"
)

func (j *job) grids(dims []int, periodic []bool) []*volley.Grid {
	j.t.Helper()
	grids := make([]*volley.Grid, len(j.processes))
	j.each(func(rank int) (err error) {
		grids[rank], err = j.world(rank).Grid(j.ctx, dims, periodic)
		return err
	})
	return grids
}

// A gridModel finds ranks by searching a list of points, with integers that cannot overflow.
type gridModel struct {
	dims     []int
	periodic []bool
	points   [][]int // by rank
}

func newGridModel(dims []int, periodic []bool) gridModel {
	points := [][]int{{}}
	for _, side := range dims {
		var longer [][]int
		for _, point := range points {
			for coord := range side {
				longer = append(longer, append(slices.Clone(point), coord))
			}
		}
		points = longer
	}
	return gridModel{dims, periodic, points}
}

// with returns the rank that differs from the given one only by having coord in dim.
func (m gridModel) with(rank, dim int, coord *big.Int) int {
	if m.periodic[dim] {
		coord.Mod(coord, big.NewInt(int64(m.dims[dim])))
	}
	if coord.Sign() < 0 || coord.Cmp(big.NewInt(int64(m.dims[dim]))) >= 0 {
		return volley.ProcNull
	}
	want := slices.Clone(m.points[rank])
	want[dim] = int(coord.Int64())
	return slices.IndexFunc(m.points, func(point []int) bool { return slices.Equal(point, want) })
}

func (m gridModel) check(t *testing.T, rank int, g *volley.Grid) {
	require.Equal(t, rank, g.Rank())
	require.Equal(t, m.dims, g.Dims())
	for other, point := range m.points {
		require.Equal(t, point, g.Coords(other))
		require.Equal(t, other, g.RankAt(point...))
	}
	for dim, own := range m.points[rank] {
		for _, n := range []int{0, 1, -1, 2, -2, 3, -3, 4, 11, 12, -12, 13, -1001, math.MaxInt, math.MaxInt - 1, math.MinInt, math.MinInt + 1} {
			from, steps := big.NewInt(int64(own)), big.NewInt(int64(n))
			src, dst := g.Shift(dim, n)
			require.Equal(t, m.with(rank, dim, new(big.Int).Sub(from, steps)), src, "rank %d, Shift(%d, %d)", rank, dim, n)
			require.Equal(t, m.with(rank, dim, new(big.Int).Add(from, steps)), dst, "rank %d, Shift(%d, %d)", rank, dim, n)

			coords := slices.Clone(m.points[rank])
			coords[dim] = n
			require.Equal(t, m.with(rank, dim, steps), g.RankAt(coords...), "RankAt%v", coords)
		}
	}
}

func TestGridsMatchTheModel(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 12)
	for _, c := range []struct{ dims, want []int }{
		{[]int{0}, []int{12}},
		{[]int{0, 0}, []int{4, 3}},
		{[]int{2, 0, 0}, []int{2, 3, 2}},
		{[]int{3, 1, 4}, []int{3, 1, 4}},
	} {
		for wrapping := range 1 << len(c.dims) {
			periodic := make([]bool, len(c.dims))
			for dim := range periodic {
				periodic[dim] = wrapping>>dim&1 == 1
			}
			model := newGridModel(c.want, periodic)
			for rank, g := range j.grids(c.dims, periodic) {
				model.check(t, rank, g)
			}
		}
	}
}

func TestAGridIsACommunicatorOfItsOwn(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.startOn(t, "aabbab")
		j.each(func(rank int) error {
			stray := j.world(rank).Irecv(volley.AnySource, volley.AnyTag, nil)
			g, err := j.world(rank).Grid(j.ctx, []int{0, 0}, []bool{true, false})
			if err != nil {
				return err
			}
			got := []int{-1}
			src, dst := g.Shift(0, 1)
			_, sendErr := g.Sendrecv(j.ctx, dst, 0, volley.Bytes([]int{rank}), src, 0, volley.Bytes(got))
			assert.Equal(t, (rank+4)%6, got[0])
			err = errors.Join(sendErr, runRandom(j.ctx, g.Comm, 1, 1, 8), j.world(rank).Barrier(j.ctx), g.Free())
			_, done, _ := stray.Test()
			assert.False(t, done)
			return errors.Join(err, j.world(rank).Barrier(j.ctx))
		})
	})
}

func TestAGridSharesNoSliceWithItsCaller(t *testing.T) {
	t.Parallel()
	dims, periodic := []int{0, 2}, []bool{true, false}
	g := setups[0].start(t, 6).grids(dims, periodic)[5]
	assert.Equal(t, []int{0, 2}, dims)
	assert.Equal(t, []bool{true, false}, periodic)
	clear(dims)
	clear(periodic)
	clear(g.Dims())
	clear(g.Coords(5))
	newGridModel([]int{3, 2}, []bool{true, false}).check(t, 5, g)
}

func TestAGridWithoutDimensionsIsOnePoint(t *testing.T) {
	t.Parallel()
	g := setups[0].start(t, 1).grids(nil, nil)[0]
	assert.Empty(t, g.Dims())
	assert.Empty(t, g.Coords(0))
	assert.Zero(t, g.RankAt())
	assert.Panics(t, func() { g.Shift(0, 1) })
}

func TestGridPanicsNameTheMistake(t *testing.T) {
	t.Parallel()
	g := setups[0].start(t, 2).grids([]int{0, 0}, nil)[0]
	for _, bad := range []int{-1, 2, volley.ProcNull} {
		assert.PanicsWithValue(t, fmt.Sprintf("Grid.Shift: there is no dimension %d in a grid with dims [2 1]", bad), func() { g.Shift(bad, 1) })
		want := fmt.Sprintf("Grid.Coords: %v: rank %d is not in a group of 2", volley.ErrInvalid, bad)
		assert.PanicsWithValue(t, want, func() { g.Coords(bad) })
	}
	for _, n := range []int{0, 1, 3} {
		want := fmt.Sprintf("Grid.RankAt: the number of coordinates is %d, but the number of dimensions is 2", n)
		assert.PanicsWithValue(t, want, func() { g.RankAt(make([]int, n)...) })
	}
}

func TestRankAtAndShiftDoNotAllocate(t *testing.T) {
	g := setups[0].start(t, 1).grids([]int{0, 0}, []bool{true, false})[0]
	assert.Zero(t, testing.AllocsPerRun(1000, func() {
		src, dst := g.Shift(0, -3)
		g.RankAt(src, dst)
	}))
}

func assertGridError(t *testing.T, err, kind error, cause string) {
	t.Helper()
	require.ErrorIs(t, err, kind)
	require.ErrorContains(t, err, cause)
	var op *volley.OpError
	require.ErrorAs(t, err, &op)
	assert.Equal(t, "grid", op.Op)
}

// gridsWithOneOdd calls odd at one member of a new communicator, while the rest ask for 3 by 2 with no wrapping.
func (j *job) gridsWithOneOdd(member int, odd func(*volley.Comm) (*volley.Grid, error)) []error {
	comms := j.dup()
	return j.errors(func(rank int) (err error) {
		if rank == member {
			_, err = odd(comms[rank])
		} else {
			_, err = comms[rank].Grid(j.ctx, []int{3, 2}, nil)
		}
		return err
	})
}

func TestABadGridLeavesNobodyWaiting(t *testing.T) {
	t.Parallel()
	const n = 6
	j := setups[0].start(t, n)
	for i, c := range []struct {
		dims     []int
		periodic []bool
		cause    string
	}{
		{[]int{-3, -2}, nil, "dims[0] is -3, which is negative"},
		{[]int{0, math.MinInt}, nil, "negative"},
		{[]int{2, 2}, nil, "the product of dims [2 2] is 4, but the communicator has 6 ranks"},
		{nil, nil, "the product of dims [] is 1"},
		{[]int{4, 0}, nil, "multiply to 4, which does not divide"},
		{[]int{3, 3, 0}, nil, "need more than the communicator's 6 ranks"},
		{[]int{6, math.MaxInt, math.MaxInt}, nil, "need more than"}, // the product overflows to 6
		{[]int{4, math.MaxInt/2 + 1, 0}, nil, "need more than"},     // and this one to 0
		{[]int{3, 2}, []bool{true}, "periodic has length 1, but dims has length 2"},
		{[]int{3, 2}, []bool{}, "periodic has length 0"},
		{[]int{3, 2}, make([]bool, 3), "periodic has length 3"},
	} {
		errs := j.gridsWithOneOdd(i%n, func(comm *volley.Comm) (*volley.Grid, error) { return comm.Grid(j.ctx, c.dims, c.periodic) })
		assertGridError(t, errs[i%n], volley.ErrInvalid, c.cause)
		j.allFailed(errs, i%n, c.cause, volley.ErrAbandoned)
	}

	errs := j.gridsWithOneOdd(4, func(c *volley.Comm) (*volley.Grid, error) { return c.Grid(testenv.Ended(), []int{3, 2}, nil) })
	assertGridError(t, errs[4], testenv.Ended().Err(), "grid")
	j.allFailed(errs, 4, "an ended context", volley.ErrAbandoned)
}

func TestMembersMustArriveAtTheSameGrid(t *testing.T) {
	onSetups(t, func(t *testing.T, s setup) {
		j := s.start(t, 6)
		ask := func(member int, dims []int, periodic ...bool) []error {
			return j.gridsWithOneOdd(member, func(c *volley.Comm) (*volley.Grid, error) { return c.Grid(j.ctx, dims, periodic) })
		}
		require.NoError(t, errors.Join(ask(1, []int{0, 0}, false, false)...))
		for what, errs := range map[string][]error{
			"other sides":     ask(0, []int{2, 3}),
			"more dimensions": ask(2, []int{3, 2, 1}),
			"first wraps":     ask(3, []int{3, 2}, true, false),
			"last wraps":      ask(5, []int{3, 2}, false, true),
		} {
			j.allFailed(errs, -1, what, volley.ErrAbandoned)
			assert.ErrorIs(t, errors.Join(errs...), volley.ErrInvalid, what)
		}
	})
}

func TestAnIntercommunicatorMakesNoGrid(t *testing.T) {
	t.Parallel()
	j := setups[0].start(t, 4)
	comms := j.inter()
	_, err := comms[0].Grid(j.ctx, []int{0}, nil)
	assertGridError(t, err, volley.ErrInvalid, "intercommunicator")
	j.each(func(rank int) error { return comms[rank].Barrier(j.ctx) })
}
