package volley

import (
	"github.com/volley/volley/internal/coll"
	"github.com/volley/volley/internal/coll/reduce"
)

// An Op sets acc[i] = acc[i] op in[i]. It must be associative. Operands combine in rank order, and
// every member gets the same bits. It may be given any matching parts of the buffers.
//
// The built-in operations give the bits that Go's operators and its min and max give, except that
// every NaN that they produce is the one with all bits set. They use vector instructions on amd64
// with AVX2 and on arm64. Like copy, they stop at the end of the shorter slice. The slices may be
// the same, but must not otherwise overlap.
type Op[T any] func(acc, in []T)

// Integer is the types that [And], [Or] and [Xor] take.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Real is the types that [Min] and [Max] take.
type Real interface{ Integer | ~float32 | ~float64 }

// Number is the types that [Sum] and [Prod] take.
type Number interface {
	Real | ~complex64 | ~complex128
}

// Sum is the [Op] that adds. Integers wrap around.
func Sum[T Number](acc, in []T) {
	for i, n := reduce.Start(reduce.Sum, acc, in); i < n; i++ {
		reduce.Store(&acc[i], acc[i]+in[i])
	}
}

// Prod is the [Op] that multiplies. Integers wrap around.
func Prod[T Number](acc, in []T) {
	for i, n := reduce.Start(reduce.Prod, acc, in); i < n; i++ {
		reduce.Store(&acc[i], acc[i]*in[i])
	}
}

// Min is the [Op] that keeps the lesser. A NaN wins, and -0 is less than +0.
func Min[T Real](acc, in []T) {
	for i, n := reduce.Start(reduce.Min, acc, in); i < n; i++ {
		reduce.Store(&acc[i], min(acc[i], in[i]))
	}
}

// Max is the [Op] that keeps the greater. A NaN wins, and +0 is greater than -0.
func Max[T Real](acc, in []T) {
	for i, n := reduce.Start(reduce.Max, acc, in); i < n; i++ {
		reduce.Store(&acc[i], max(acc[i], in[i]))
	}
}

// And is the [Op] for bitwise and.
func And[T Integer](acc, in []T) {
	for i, n := reduce.Start(reduce.And, acc, in); i < n; i++ {
		acc[i] &= in[i]
	}
}

// Or is the [Op] for bitwise or.
func Or[T Integer](acc, in []T) {
	for i, n := reduce.Start(reduce.Or, acc, in); i < n; i++ {
		acc[i] |= in[i]
	}
}

// Xor is the [Op] for bitwise exclusive or.
func Xor[T Integer](acc, in []T) {
	for i, n := reduce.Start(reduce.Xor, acc, in); i < n; i++ {
		acc[i] ^= in[i]
	}
}

// Each instantiation is a function of its own, so each is listed. Prod is left out, because a complex product may use
// fused multiply-adds, and then depends on the order of its operands.
func init() {
	coll.DeclareCommutative(Sum[int], Min[int], Max[int], And[int], Or[int], Xor[int])
	coll.DeclareCommutative(Sum[int8], Min[int8], Max[int8], And[int8], Or[int8], Xor[int8])
	coll.DeclareCommutative(Sum[int16], Min[int16], Max[int16], And[int16], Or[int16], Xor[int16])
	coll.DeclareCommutative(Sum[int32], Min[int32], Max[int32], And[int32], Or[int32], Xor[int32])
	coll.DeclareCommutative(Sum[int64], Min[int64], Max[int64], And[int64], Or[int64], Xor[int64])
	coll.DeclareCommutative(Sum[uint], Min[uint], Max[uint], And[uint], Or[uint], Xor[uint])
	coll.DeclareCommutative(Sum[uint8], Min[uint8], Max[uint8], And[uint8], Or[uint8], Xor[uint8])
	coll.DeclareCommutative(Sum[uint16], Min[uint16], Max[uint16], And[uint16], Or[uint16], Xor[uint16])
	coll.DeclareCommutative(Sum[uint32], Min[uint32], Max[uint32], And[uint32], Or[uint32], Xor[uint32])
	coll.DeclareCommutative(Sum[uint64], Min[uint64], Max[uint64], And[uint64], Or[uint64], Xor[uint64])
	coll.DeclareCommutative(Sum[float32], Min[float32], Max[float32])
	coll.DeclareCommutative(Sum[float64], Min[float64], Max[float64])
	coll.DeclareCommutative(Sum[complex64])
	coll.DeclareCommutative(Sum[complex128])
}
