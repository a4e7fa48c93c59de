package coll

import "reflect"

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
