//go:build !amd64 || race

package cacheline

// CopyLong is copy.
func CopyLong(dst, src []byte) int { return copy(dst, src) }
