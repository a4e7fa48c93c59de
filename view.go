package volley

import (
	"fmt"
	"reflect"

	"github.com/volley/volley/internal/sys"
)

// Bytes views a slice as bytes without copying. It panics if T holds pointers.
func Bytes[T any](s []T) []byte {
	if !sys.IsPlain[T]() {
		panic(notPlain[T]())
	}
	return sys.Bytes(s)
}

// Slice views bytes as a slice of T without copying. It panics if T holds pointers, and on
// misalignment or a partial element.
func Slice[T any](b []byte) []T {
	if !sys.IsPlain[T]() {
		panic(notPlain[T]())
	}
	if len(b) == 0 {
		return nil
	}
	if size := sys.Sizeof[T](); size == 0 || len(b)%size != 0 {
		panic(fmt.Sprintf("volley: %d bytes are not a whole number of %v", len(b), reflect.TypeFor[T]()))
	}
	if !sys.Aligned[T](b) {
		panic(fmt.Sprintf("volley: the bytes are not aligned for %v", reflect.TypeFor[T]()))
	}
	return sys.Slice[T](b)
}

func notPlain[T any]() string {
	return fmt.Sprintf("volley: %v holds pointers, so it cannot be viewed as bytes", reflect.TypeFor[T]())
}
