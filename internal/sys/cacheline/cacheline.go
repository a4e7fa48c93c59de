// Package cacheline has the stores, copies and hints that make memory which another core reads quick to write.
package cacheline

import (
	"math"
	"unsafe"
)

// Size is that of a line.
const Size = 64

// Prefetch is PrefetchForWrite for the lines between two offsets in memory, which may lie beyond its end.
func Prefetch(memory []byte, from, to uint64) {
	PrefetchForWrite(unsafe.Pointer(unsafe.SliceData(memory)), math.MaxUint64, from&^(Size-1), (to+Size-1)&^(Size-1))
}
