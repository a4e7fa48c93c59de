// Package reduce holds the vector kernels of the built-in operations. A kernel combines whole
// blocks, and its caller's plain loop does the rest.
//
// Which NaN an instruction produces depends on the processor and on the order of its operands,
// which the compiler may swap. So the kernels and [Store] set every bit of a NaN, and a result
// depends on neither the element's position nor the rank that computes it.
package reduce

import (
	"math"
	"reflect"

	"github.com/volley/volley/internal/sys"
)

// An Op names an operation.
type Op int

// The operations.
const (
	Sum Op = iota
	Prod
	Min
	Max
	And
	Or
	Xor
	opCount
)

// A lane is the type of a vector's elements.
type lane int

const (
	i8 lane = iota
	i16
	i32
	i64
	u8
	u16
	u32
	u64
	f32
	f64
	laneCount
)

// blockSize is how many bytes one iteration of a kernel combines.
const blockSize = 64

// Kernels exist only where an int has 64 bits.
var lanes = [...]lane{
	reflect.Int8: i8, reflect.Int16: i16, reflect.Int32: i32, reflect.Int64: i64, reflect.Int: i64,
	reflect.Uint8: u8, reflect.Uint16: u16, reflect.Uint32: u32, reflect.Uint64: u64, reflect.Uint: u64,
	reflect.Float32: f32, reflect.Float64: f64, reflect.Complex64: f32, reflect.Complex128: f64,
}

// Start combines the leading elements that fill whole blocks, if there is a kernel for them. The caller combines the
// rest, from done up to total, which is the length of the shorter slice. T must be a number.
func Start[T any](op Op, acc, in []T) (done, total int) {
	size := sys.Sizeof[T]()
	total = min(len(acc), len(in))
	whole := (total * size) &^ (blockSize - 1)
	if whole == 0 || !supported {
		return 0, total
	}
	kernel := kernelFor(op, reflect.TypeFor[T]().Kind())
	if kernel == 0 {
		return 0, total
	}
	run(kernel, &sys.Bytes(acc)[0], &sys.Bytes(in)[0], whole)
	return whole / size, total
}

// kernelFor returns a kernel's address, or 0 if there is none.
func kernelFor(op Op, kind reflect.Kind) uintptr {
	l := lanes[kind]
	switch {
	case op >= And:
		l = u8
	case op <= Prod && l < u8:
		l += u8 - i8 // signed and unsigned integers wrap to the same bits
	case op == Prod && kind >= reflect.Complex64:
		return 0 // the parts of a product are not independent
	}
	return kernels[op][l]
}

// Store sets *dst to x. If x is a NaN, it stores the NaN that the kernels produce.
func Store[T comparable](dst *T, x T) {
	*dst = x
	if *dst != x {
		fillNaNs(dst)
	}
}

// fillNaNs sets every bit of a NaN, or of the parts of a complex number that are NaNs.
func fillNaNs[T any](x *T) {
	value := []T{*x}
	if lanes[reflect.TypeFor[T]().Kind()] == f32 {
		fillParts[float32](sys.Bytes(value), ^uint32(0))
	} else {
		fillParts[float64](sys.Bytes(value), ^uint64(0))
	}
	*x = value[0]
}

func fillParts[Part float32 | float64, Bits any](number []byte, ones Bits) {
	for i, part := range sys.Slice[Part](number) {
		if math.IsNaN(float64(part)) {
			sys.Slice[Bits](number)[i] = ones
		}
	}
}
