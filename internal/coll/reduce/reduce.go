// Package reduce holds the vector kernels of the built-in operations. A kernel combines whole
// blocks, and its caller's plain loop does the rest.
//
// Which NaN an instruction produces depends on the processor and on the order of its operands,
// which the compiler may swap. So the kernels and [Store] set every bit of a NaN, and a result
// depends on neither the element's position nor the rank that computes it.
package reduce

import (
	"reflect"
	"unsafe"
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

// blockSize is how many bytes a turn of a kernel's loop combines.
const blockSize = 64

// Kernels exist only where an int has 64 bits.
var lanes = [...]lane{
	reflect.Int8: i8, reflect.Int16: i16, reflect.Int32: i32, reflect.Int64: i64, reflect.Int: i64,
	reflect.Uint8: u8, reflect.Uint16: u16, reflect.Uint32: u32, reflect.Uint64: u64, reflect.Uint: u64,
	reflect.Float32: f32, reflect.Float64: f64, reflect.Complex64: f32, reflect.Complex128: f64,
}

// Start combines as many leading elements as a kernel can. It leaves those from done up to total,
// the length of the shorter slice, to the caller. T must be a number.
func Start[T any](op Op, acc, in []T) (done, total int) {
	size := int(unsafe.Sizeof(acc[0]))
	total = min(len(acc), len(in))
	whole := (total * size) &^ (blockSize - 1)
	if whole == 0 || !supported {
		return 0, total
	}
	kernel := kernelFor(op, reflect.TypeFor[T]().Kind())
	if kernel == 0 {
		return 0, total
	}
	run(kernel, unsafe.Pointer(&acc[0]), unsafe.Pointer(&in[0]), whole)
	return whole / size, total
}

// kernelFor returns a kernel's address, or 0 if there is none.
func kernelFor(op Op, kind reflect.Kind) uintptr {
	l := lanes[kind]
	switch {
	case op >= And:
		l = u8
	case op <= Prod && l < u8:
		l += u8 - i8 // wrapping arithmetic is blind to signs
	case op == Prod && kind >= reflect.Complex64:
		return 0 // the parts of a product are not independent
	}
	return kernels[op][l]
}

// Store sets *dst to the number x, with the kernels' NaN in place of any other.
func Store[T comparable](dst *T, x T) {
	if *dst = x; *dst != x {
		fillNaNs(dst)
	}
}

// fillNaNs sets every bit of a NaN, or of the parts of a complex number that are NaNs.
func fillNaNs[T any](x *T) {
	if lanes[reflect.TypeFor[T]().Kind()] == f32 {
		fillParts[float32](x, ^uint32(0))
	} else {
		fillParts[float64](x, ^uint64(0))
	}
}

func fillParts[Part float32 | float64, Bits, T any](x *T, ones Bits) {
	parts := unsafe.Slice((*Part)(unsafe.Pointer(x)), unsafe.Sizeof(*x)/unsafe.Sizeof(ones))
	for i, part := range parts {
		if parts[i] != part {
			*(*Bits)(unsafe.Pointer(&parts[i])) = ones
		}
	}
}
