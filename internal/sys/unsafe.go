package sys

import (
	"reflect"
	"sync"
	"unsafe"
)

var structs sync.Map // reflect.Type to bool, because walking a struct's fields allocates

// IsPlain reports whether T holds no pointer, so that its bytes mean the same in another process.
func IsPlain[T any]() bool {
	switch any((*T)(nil)).(type) {
	case *byte, *int, *int32, *int64, *uint64, *float32, *float64: // reflection takes several times as long
		return true
	}
	return isPlain(reflect.TypeFor[T]())
}

// Sizeof returns how many bytes a T takes.
func Sizeof[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// Bytes views s as bytes. Unless T is plain, they must not be written.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*Sizeof[T]())
}

// At views the start of b as a T. The caller sees to it that b is long enough and aligned.
func At[T any](b []byte) *T { return (*T)(unsafe.Pointer(&b[0])) }

// Slice views b as a slice of T, dropping any partial element at its end. T must be plain and not empty, and b must
// be [Aligned] for it.
func Slice[T any](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/Sizeof[T]())
}

// Aligned reports whether a T may be stored at the start of b.
func Aligned[T any](b []byte) bool { return Address(b)%unsafe.Alignof(*new(T)) == 0 }

// Address returns where s starts in memory. The address of a slice on a goroutine's stack changes if the stack grows.
func Address[T any](s []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(s))) }

// SameStart reports whether two slices start at the same address.
func SameStart[T any](a, b []T) bool { return unsafe.SliceData(a) == unsafe.SliceData(b) }

func isPlain(t reflect.Type) bool {
	switch kind := t.Kind(); kind {
	case reflect.Array:
		return t.Len() == 0 || isPlain(t.Elem())
	case reflect.Struct:
		if known, ok := structs.Load(t); ok {
			return known.(bool)
		}
		plain := true
		for field := range t.Fields() {
			plain = plain && isPlain(field.Type)
		}
		structs.Store(t, plain)
		return plain
	default:
		return reflect.Bool <= kind && kind <= reflect.Complex128
	}
}
