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

// Address returns the address of b's first byte.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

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
