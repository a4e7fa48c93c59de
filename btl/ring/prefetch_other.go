//go:build !amd64 && !arm64

package ring

import "unsafe"

func prefetchForWrite(unsafe.Pointer, uint64, uint64, uint64) {}
