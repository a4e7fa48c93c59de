//go:build !amd64 && !arm64

package reduce

const supported = false

var kernels [opCount][laneCount]uintptr

func run(uintptr, *byte, *byte, int) {
	panic("reduce: no kernels for this processor")
}
