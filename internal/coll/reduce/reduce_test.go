package reduce_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/cpu"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/coll/reduce"
	"github.com/volley/volley/internal/sys"
)

// These tests go through the public operations, which join the kernels to the plain loops.

type (
	celsius float64
	flags   uint16
	offset  int32
	phasor  complex64
)

func TestOperationsMatchPlainGo(t *testing.T) {
	for _, test := range []func(*testing.T){
		integers[int8], integers[int16], integers[int32], integers[int64], integers[int], integers[offset],
		integers[uint8], integers[uint16], integers[uint32], integers[uint64], integers[uint], integers[flags],
		reals[float32], reals[float64], reals[celsius],
		numbers[complex64], numbers[complex128], numbers[phasor],
	} {
		test(t)
	}
}

func integers[T volley.Integer](t *testing.T) {
	reals[T](t)
	compare(t, "And", volley.And, func(a, b T) T { return a & b })
	compare(t, "Or", volley.Or, func(a, b T) T { return a | b })
	compare(t, "Xor", volley.Xor, func(a, b T) T { return a ^ b })
}

func reals[T volley.Real](t *testing.T) {
	numbers[T](t)
	compare(t, "Min", volley.Min, func(a, b T) T { return min(a, b) })
	compare(t, "Max", volley.Max, func(a, b T) T { return max(a, b) })
}

func numbers[T volley.Number](t *testing.T) {
	compare(t, "Sum", volley.Sum, func(a, b T) T { return a + b })
	compare(t, "Prod", volley.Prod, func(a, b T) T { return a * b })
}

// compare runs op on parts of two buffers, of every length up to several blocks, and looks at all
// of both buffers afterwards. In turn the parts have equal lengths, unequal ones, and are the same.
func compare[T volley.Number](t *testing.T, name string, op volley.Op[T], model func(a, b T) T) {
	t.Run(reflect.TypeFor[T]().Name()+"/"+name, func(t *testing.T) {
		const longest, margin = 200, 80
		random := rand.New(rand.NewPCG(1, 2))
		pool := awkward[T](random, 4096)
		draw := func() []T { return slices.Clone(pool[random.IntN(len(pool)/2):][:longest+3*margin]) }
		for trial := range 4 * longest {
			n, accBuffer, inBuffer := trial/4, draw(), draw()
			start := random.IntN(margin)
			acc, in := accBuffer[start:][:n], inBuffer[random.IntN(margin):][:n]
			switch trial % 4 {
			case 1:
				acc = acc[:n+random.IntN(margin)]
			case 2:
				in = in[:n+random.IntN(margin)]
			case 3:
				in = acc
			}
			want, wantIn := slices.Clone(accBuffer), slices.Clone(inBuffer)
			for i := range n {
				want[start+i] = model(acc[i], in[i])
			}
			fillNaNs(want[start:][:n])

			op(acc, in)
			require.Equal(t, sys.Bytes(want), sys.Bytes(accBuffer), "trial %d", trial)
			require.Equal(t, sys.Bytes(wantIn), sys.Bytes(inBuffer), "trial %d", trial)
		}
	})
}

// floatSize returns the size of the floats that make up a T, or 0 for an integer.
func floatSize[T any]() int {
	return map[reflect.Kind]int{
		reflect.Float32: 4, reflect.Complex64: 4, reflect.Float64: 8, reflect.Complex128: 8,
	}[reflect.TypeFor[T]().Kind()]
}

// awkward returns random bits, mixed with the values at which instructions differ.
func awkward[T any](random *rand.Rand, n int) []T {
	values := make([]T, n)
	size, edges := sys.Sizeof[T](), []uint64{0, 1, math.MaxUint64}
	switch floatSize[T]() { // 1.0, the largest, infinity, and signalling and quiet NaNs
	case 4:
		size, edges = 4, append(edges, 0x3f800000, 0x7f7fffff, 0x7f800000, 0x7f800001, 0x7fc00002)
	case 8:
		size, edges = 8, append(edges, 0x3ff<<52, 0x7ff<<52-1, 0x7ff<<52, 0x7ff<<52+1, 0x7ff8<<48+2)
	}
	for part := range slices.Chunk(sys.Bytes(values), size) {
		bits := random.Uint64()
		if random.IntN(3) > 0 {
			bits = edges[random.IntN(len(edges))] ^ random.Uint64N(2)<<(8*size-1)
		}
		for i := range part {
			part[i] = byte(bits >> (8 * i))
		}
	}
	return values
}

func fillNaNs[T any](values []T) {
	size := floatSize[T]()
	if size == 0 {
		return
	}
	for part := range slices.Chunk(sys.Bytes(values), size) {
		if size == 4 && math.IsNaN(float64(volley.Slice[float32](part)[0])) ||
			size == 8 && math.IsNaN(volley.Slice[float64](part)[0]) {
			copy(part, bytes.Repeat([]byte{0xff}, size))
		}
	}
}

func TestKernelsAreUsed(t *testing.T) {
	arithmetic := []reduce.Op{reduce.Sum, reduce.Prod, reduce.Min, reduce.Max}
	all := append([]reduce.Op{reduce.And, reduce.Or, reduce.Xor}, arithmetic...)
	allButProd := slices.DeleteFunc(slices.Clone(all), func(op reduce.Op) bool { return op == reduce.Prod })
	usesKernels[float32](t, arithmetic...)
	usesKernels[celsius](t, arithmetic...)
	usesKernels[complex128](t, reduce.Sum)
	usesKernels[int8](t, allButProd...)
	usesKernels[flags](t, all...)
	usesKernels[offset](t, all...)
	usesKernels[uint32](t, all...)
	usesKernels[int](t, allButProd...)
	usesKernels[uint64](t, allButProd...)
}

func usesKernels[T any](t *testing.T, ops ...reduce.Op) {
	want := 0
	if cpu.X86.HasAVX2 && runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64" {
		want = 128
	}
	for _, op := range ops {
		done, _ := reduce.Start(op, make([]T, 129), make([]T, 129))
		assert.Equal(t, want, done, "operation %d on %v", op, reflect.TypeFor[T]())
	}
}
