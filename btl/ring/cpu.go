//go:build amd64 || arm64

package ring

import "unsafe"

// prefetchForWrite asks for ownership of the lines from position from up to to, of which there is at
// least one, in a ring at base.
//
//go:noescape
func prefetchForWrite(base unsafe.Pointer, mask, from, to uint64)
