// Package cacheline has the stores, copies, hints and lock that make memory which another core reads quick to write.
package cacheline

// Size is that of a line.
const Size = 64

// longCopy is the length from which CopyLong is quicker than copy, unless the destination is in the nearest caches.
const longCopy = 4 << 10

// Copy is copy for slices that do not overlap, by whichever way is quicker.
func Copy(dst, src []byte) int {
	if len(src) < longCopy {
		return copy(dst, src)
	}
	return CopyLong(dst, src)
}
