//go:build amd64 || arm64

package reduce

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// Every arm64 processor has NEON.
var supported = cpu.X86.HasAVX2 || runtime.GOARCH == "arm64"

// kernels is filled in by the assembly. It holds addresses because a call through a func value
// would move the caller's slices to the heap.
var kernels [opCount][laneCount]uintptr

// run has a kernel combine size bytes, which is one or more whole blocks.
//
//go:noescape
func run(kernel uintptr, acc, in *byte, size int)
