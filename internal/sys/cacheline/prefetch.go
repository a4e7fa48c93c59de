//go:build amd64 || arm64

package cacheline

import "unsafe"

// PrefetchForWrite asks for ownership of the lines from position from up to to, of which there is at
// least one, in a ring at base. They need not be mapped.
//
//go:noescape
func PrefetchForWrite(base unsafe.Pointer, mask, from, to uint64)
