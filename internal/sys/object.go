package sys

import (
	"runtime"
	"unsafe"
)

// Go has promised to keep this function: see go.dev/issue/67401.
//
//go:linkname findObject runtime.findObject
func findObject(p, refBase, refOff uintptr) (base uintptr, span unsafe.Pointer, index uintptr)

// ObjectOf returns the start of the object in Go's heap that holds b, which is not empty. It returns nil for any other memory.
func ObjectOf(b []byte) *byte {
	base, _, _ := findObject(Address(b), 0, 0)
	if base == 0 {
		return nil
	}
	return (*byte)(unsafe.Add(unsafe.Pointer(&b[0]), -int(Address(b)-base)))
}

// IsGlobal reports whether b, which is not in the heap, lies in a global variable. Only AddCleanup tells, by its panic for other memory.
func IsGlobal(b []byte) (global bool) {
	defer func() { global = recover() == nil }()
	runtime.AddCleanup(&b[0], func(struct{}) {}, struct{}{}).Stop()
	return true
}
