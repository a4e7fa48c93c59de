//go:build !amd64 && !arm64

package cacheline

import "unsafe"

// PrefetchForWrite is only a hint.
func PrefetchForWrite(unsafe.Pointer, uint64, uint64, uint64) {}

// PrefetchLine is only a hint.
func PrefetchLine(uintptr) {}

// Pause is only a hint.
func Pause() {}
