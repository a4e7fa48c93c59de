//go:build amd64 || arm64

package cacheline

import "unsafe"

// PrefetchForWrite asks for ownership of the lines from position from up to to, of which there is at
// least one, in a ring at base. They need not be mapped.
//
//go:noescape
func PrefetchForWrite(base unsafe.Pointer, mask, from, to uint64)

// PrefetchLine is PrefetchForWrite for the one line at an address.
func PrefetchLine(address uintptr)

// Pause takes some tens of nanoseconds. It goes between looks at a line that another core is about to write: a reader that asks again
// at once takes the line back before the writer has finished.
func Pause()
