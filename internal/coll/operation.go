package coll

import (
	"reflect"

	"github.com/volley/volley/internal/sys"
)

// An Op sets acc[i] = acc[i] op in[i].
type Op[T any] = func(acc, in []T)

// An operation is an Op on bytes. The algorithms are not generic, because they would be compiled in the caller's package, where
// none of this one's functions is inlined.
type operation struct {
	unit     int  // the size of an element
	commutes bool // it is known to, and the operands are long enough for that to matter
	apply    func(acc, in []byte)
}

// operationOn leaves apply to its caller, on whose stack the closure can then stay.
func operationOn[T any](operand []T, op Op[T]) operation {
	return operation{unit: sys.Sizeof[T](), commutes: len(operand)*sys.Sizeof[T]() >= cachedRun && commutes(op)}
}

type typedOp[T any] func(acc, in []T)

func (op typedOp[T]) apply(acc, in []byte) { op(sys.Slice[T](acc), sys.Slice[T](in)) }

// whole returns the size of as many elements as fit in so many bytes, or of one.
func (op *operation) whole(bytes int) int { return max(bytes/op.unit, 1) * op.unit }

// commutative holds the code addresses of the declared operations. It is written only while packages initialise.
var commutative = map[uintptr]bool{}

// DeclareCommutative says that swapping the operands of these operations changes no bit of the result, which saves
// a long reduction one copy. It is the commute argument of MPI_Op_create. Call it only from an init function, and
// not with closures, which share their code.
func DeclareCommutative[T any](ops ...Op[T]) {
	for _, op := range ops {
		commutative[codeAddress(op)] = true
	}
}

func commutes[T any](op Op[T]) bool { return commutative[codeAddress(op)] }

// codeAddress identifies a function, since Go cannot compare them. Value.Pointer would move closures to the heap.
func codeAddress[T any](op Op[T]) uintptr { return uintptr(reflect.ValueOf(op).UnsafePointer()) }
