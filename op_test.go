package volley_test

import (
	"fmt"
	"math"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys"
	"github.com/volley/volley/internal/testing/testenv"
	"github.com/volley/volley/volleytest"
)

// Package internal/coll/reduce compares every operation and type with plain Go.

func ExampleMin() {
	acc := []float64{1, 5, 0, 2}
	volley.Min(acc, []float64{3, 4, math.Copysign(0, -1), math.NaN()})
	fmt.Println(acc)
	// Output: [1 4 -0 NaN]
}

func TestOpsLeaveTheirOperandsOnTheStack(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		var x, y [33]float64
		var m, n [33]uint32
		y[32] = math.NaN()
		volley.Sum(x[:], y[:])
		volley.Max(x[:1], y[:1])
		volley.Xor(m[:], n[:])
	}))
}

func TestOpsAsValuesDoNotAllocate(t *testing.T) {
	const runs = 200
	ctx, job := testenv.Watchdog(t), volleytest.New(t, 2)
	reductions := func(rank int) func() {
		world, send, recv := job.Process(rank).World(), []float64{1}, []float64{0}
		return func() {
			assert.NoError(t, volley.Allreduce(ctx, world, send, recv, volley.Sum[float64]))
			assert.NoError(t, volley.Allreduce(ctx, world, send, recv, volley.Max))
		}
	}
	var peer sync.WaitGroup
	peer.Go(func() {
		follow := reductions(1)
		for range runs + 1 { // AllocsPerRun warms up with one more
			follow()
		}
	})
	assert.Zero(t, testing.AllocsPerRun(runs, reductions(0)))
	peer.Wait()
}

func BenchmarkOps(b *testing.B) {
	benchmarkOp(b, "Sum", volley.Sum[float32])
	benchmarkOp(b, "Sum", volley.Sum[float64])
	benchmarkOp(b, "Sum", volley.Sum[int64])
	benchmarkOp(b, "PlainSum", func(acc, in []float64) {
		for i, x := range in {
			acc[i] += x
		}
	})
	benchmarkOp(b, "Prod", volley.Prod[int32])
	benchmarkOp(b, "Prod", volley.Prod[complex128])
	benchmarkOp(b, "Min", volley.Min[float64])
	benchmarkOp(b, "Max", volley.Max[uint64])
	benchmarkOp(b, "Xor", volley.Xor[uint8])
}

func benchmarkOp[T volley.Number](b *testing.B, name string, op volley.Op[T]) {
	for _, n := range []int{1, 1 << 10, 1 << 20} {
		b.Run(fmt.Sprintf("%s/%T/%d", name, T(0), n), func(b *testing.B) {
			acc, in := make([]T, n), make([]T, n)
			for i := range in {
				acc[i], in[i] = 1, 1
			}
			b.SetBytes(int64(n * sys.Sizeof[T]()))
			for b.Loop() {
				op(acc, in)
			}
		})
	}
}
