//go:build !race

package cacheline

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// CopyLong is copy, for slices that do not overlap. A string move takes whole lines without fetching them first, which is
// three times as quick if a core that shares no cache has had them, and a fifth quicker for lines of one that does. Go's copy uses one only on Intel's processors. Its stores
// still come before any later one.
func CopyLong(dst, src []byte) int {
	to, from := unsafe.SliceData(dst), unsafe.SliceData(src)
	// Zen 3 is many times slower if the destination lies just after the source within a page: see glibc's bug 30994.
	if ahead := (uintptr(unsafe.Pointer(to)) - uintptr(unsafe.Pointer(from))) % 4096; !cpu.X86.HasERMS || 0 < ahead && ahead < 32 {
		return copy(dst, src)
	}
	n := min(len(dst), len(src))
	moveString(to, from, n)
	return n
}

//go:noescape
func moveString(to, from *byte, n int)
