package sys

import "unsafe"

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
