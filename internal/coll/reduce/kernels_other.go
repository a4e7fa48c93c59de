//go:build !amd64 && !arm64

package reduce

import "unsafe"

const supported = false

var kernels [opCount][laneCount]uintptr

func run(uintptr, unsafe.Pointer, unsafe.Pointer, int) {
	panic("reduce: no kernels for this processor")
}
