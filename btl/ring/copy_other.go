//go:build !amd64 || race

package ring

func copyLong(dst, src []byte) { copy(dst, src) }
